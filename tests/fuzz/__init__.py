"""A fuzzer for kernel bodies. Run `python -m fuzz --help` in `tests/`."""
