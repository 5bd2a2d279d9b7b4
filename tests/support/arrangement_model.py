"""An independent model of the meta-operations, on NumPy arrays of element numbers."""

import math

import numpy


class Model:
    """`array` has the axes of all levels, outermost first, and holds -1 where masked."""

    def __init__(self, shape):
        self.array = numpy.arange(math.prod(shape)).reshape(shape)
        self.ranks = [len(shape)]

    def shape(self, depth):
        start = sum(self.ranks[:depth])
        return self.array.shape[start : start + self.ranks[depth]]

    def apply(self, depth, name, *arguments):
        start, rank = sum(self.ranks[:depth]), self.ranks[depth]
        before = self.array.ndim
        if name == "ravel":
            self.ranks[depth:] = [sum(self.ranks[depth:])]
            return
        self.array = getattr(self, name)(start, rank, *arguments)
        if name == "tile":
            self.ranks.insert(depth, rank)
        else:
            self.ranks[depth] += self.array.ndim - before

    def tile(self, start, rank, sizes, strides, dilation, floor_mode):
        array = self.array
        for i in range(rank):
            axis = start + 2 * i
            length = array.shape[axis]
            size = length if sizes[i] == -1 else sizes[i]
            stride = size if strides[i] == -1 else strides[i]
            room = length - dilation[i] * (size - 1) - 1
            count = max((math.floor if floor_mode else math.ceil)(room / stride) + 1, 0)
            positions = numpy.add.outer(
                numpy.arange(count) * stride, numpy.arange(size) * dilation[i]
            )
            array = _take(array, positions, axis)
        inner = [start + 2 * i + 1 for i in range(rank)]
        return numpy.moveaxis(array, inner, range(start + rank, start + 2 * rank))

    def expand(self, start, rank, sizes):
        array = self.array
        for i, size in enumerate(sizes):
            if size != -1:
                array = _take(array, numpy.zeros(size, int), start + i)
        return array

    def squeeze(self, start, rank, dim):
        return _take(self.array, numpy.array(0), start + dim % rank)

    def unsqueeze(self, start, rank, dim):
        return numpy.expand_dims(self.array, start + dim % (rank + 1))

    def permute(self, start, rank, dims):
        return numpy.moveaxis(
            self.array, [start + d % rank for d in dims], range(start, start + rank)
        )

    def flatten(self, start, rank, first, last):
        shape, first, last = self.array.shape, start + first, start + last
        return self.array.reshape((*shape[:first], math.prod(shape[first:last]), *shape[last:]))

    def pad(self, start, rank, pairs):
        array = self.array
        for i, (before, after) in enumerate(pairs):
            array = _take(array, numpy.arange(-before, array.shape[start + i] + after), start + i)
        return array

    def index(self, start, rank, key):
        return self.array[(slice(None),) * start + key + (...,)]


def _take(array, positions, axis):
    length = array.shape[axis]
    widths = [(0, int(i == axis)) for i in range(array.ndim)]
    padded = numpy.pad(array, widths, constant_values=-1)
    inside = (positions >= 0) & (positions < length)
    return numpy.asarray(padded.take(numpy.where(inside, positions, length), axis))


def random_step(generator, model):
    """A depth, an operation's name and its arguments."""
    depth = generator.randrange(len(model.ranks))
    shape = model.shape(depth)
    rank, number = len(shape), generator.randint
    names = ["unsqueeze", "flatten", "ravel"]
    if rank:
        names += ["expand", "squeeze", "permute", "pad", "index", "flatten"]
        names += ["tile"] * 4 if model.array.ndim + rank <= 8 else []
    match name := generator.choice(names):
        case "tile":
            plain = generator.random() < 0.5
            sizes = [generator.choice([1, 2, 3, 4, -1 if n else 1]) for n in shape]
            strides = [-1 if plain else generator.choice([-1, 1, 2, 3]) for _ in shape]
            dilation = [1 if plain else number(1, 2) for _ in shape]
            arguments = (sizes, strides, dilation, generator.random() < 0.25)
        case "expand":
            arguments = ([generator.choice([-1, -1, 1, 3]) for _ in shape],)
        case "squeeze":
            arguments = (number(-rank, rank - 1),)
        case "unsqueeze":
            arguments = (number(-rank - 1, rank),)
        case "permute":
            arguments = ([d - rank * number(0, 1) for d in generator.sample(range(rank), rank)],)
        case "flatten":
            arguments = (0, rank) if number(0, 1) else sorted((number(0, rank), number(0, rank)))
        case "pad":
            arguments = ([(number(-1, 2), number(-1, 2)) for _ in shape],)
        case "index":
            arguments = (tuple(_random_item(generator, n) for n in shape[: number(1, rank)]),)
        case _:
            arguments = ()
    return depth, name, arguments


def _random_item(generator, length):
    if length and generator.random() < 0.2:
        return generator.randint(-length, length - 1)
    start, stop = (generator.choice([None, None, generator.randint(-9, 9)]) for _ in range(2))
    return slice(start, stop, generator.choice([None, 2, -1, -3]))


def apply_step(tensor, depth, name, arguments):
    """The same step on a Tensor, through assignment to `.dtype` if it is on an inner level."""
    method = "__getitem__" if name == "index" else name
    if depth == 0:
        return getattr(tensor, method)(*arguments)
    parent = tensor
    for _ in range(depth - 1):
        parent = parent.dtype
    parent.dtype = getattr(parent.dtype, method)(*arguments)
    return tensor


def random_chain(generator, length):
    """A source shape, steps, and the model after them."""
    shape = tuple(generator.randint(1, 9) for _ in range(generator.randint(1, 3)))
    model, steps = Model(shape), []
    while len(steps) < length and model.array.size < 5000:
        steps.append(step := random_step(generator, model))
        model.apply(step[0], step[1], *step[2])
    return shape, steps, model
