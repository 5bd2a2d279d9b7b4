"""NineToothed: write a kernel once, and run it on the CPU and the GPU."""

from ninetoothed import _installation
from ninetoothed._version import __version__ as __version__

_installation.refuse_original()
