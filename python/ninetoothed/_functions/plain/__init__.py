"""Plain `@triton.jit` kernels: from a traced `kernel[grid](...)` to the step that runs it."""
