"""Kernels on images, which slide a window over an array and flatten what they get.

An *image* is an array of shape (batch, channels, ...) or (batch, ..., channels). In memory its
channels come before its positions (NCHW) or last (NHWC). A block loads quickly only if it runs
along what is contiguous.

| Module | Job |
|---|---|
| `convolution` | Recognises a convolution, and says what may be done to it. |
| `geometry` | Finds the images, and the axis of a block that goes from one window to the next. |
| `indices` | Spells their indices and masks in few instructions, for a GPU. |
| `order` | Moves the channel to the end of a flattened axis, if the body cannot tell. |
| `roles` | Proves that it cannot. |
| `taps` | Unrolls the loops over a small window. |
"""
