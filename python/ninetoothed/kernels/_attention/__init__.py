"""The shortcuts of `attention` and `paged_attention`, and what the two have in common."""
