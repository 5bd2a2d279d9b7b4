"""NineToothed: write a kernel once, and run it on the CPU and the GPU."""
