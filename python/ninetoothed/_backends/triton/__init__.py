"""The only package that touches the internals of Triton."""
