"""Seeing what an arrangement does, without running a kernel."""

from ninetoothed._layout.evaluation import evaluate as eval
from ninetoothed._layout.evaluation import substitute as subs

__all__ = ["eval", "subs"]
