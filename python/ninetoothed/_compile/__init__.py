"""Compiling kernels: the cache, the pool of workers, and the cluster."""
