import ninetoothed


def arrangement(*tensors, block_size=None):
    size = ninetoothed.block_size() if block_size is None else block_size
    return tuple(each.flatten().tile((size,)) if each.ndim else each for each in tensors)
