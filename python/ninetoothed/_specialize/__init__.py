"""From a kernel to its variants: Triton source, and the guards under which it is right."""
