"""Capturing CUDA graphs in a process that has run other tests."""

import contextlib
import gc

import torch


@contextlib.contextmanager
def capture():
    # If the collector frees another test's graph during a capture, the driver spoils the capture.
    gc.collect()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        yield graph
