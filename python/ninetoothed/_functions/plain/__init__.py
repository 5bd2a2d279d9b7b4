"""Plain `@triton.jit` kernels: from a traced `kernel[grid](...)` to the steps that run it."""
