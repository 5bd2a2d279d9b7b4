"""From Triton IR to C++, and from there to machine code."""
