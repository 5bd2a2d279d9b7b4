"""From a grid of kernels to a library: the sweep, launch records, headers and manifests."""
