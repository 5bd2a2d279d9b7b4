"""Attention on sm_90, in Gluon. Each group of warps has its own job.

One warp finds the program's next tile of queries, and two have the copy engine fetch its keys and
values. Groups of four warps each work on 64 of the queries, and take turns at the tensor cores: one
is in its softmax while another multiplies. A program stays on its multiprocessor for many tiles, so
that the next one's loads start early.

`prefill` and `decoding` have the kernels, with their planning warps. They share the other jobs.
"""
