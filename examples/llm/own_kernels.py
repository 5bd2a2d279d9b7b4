"""The kernels that are this example's own. The others come from `ninetoothed.kernels`.

`x.source[...]` indexes the whole array. An index outside it reads 0, and writes nothing.
"""

import math

import ninetoothed.language as ntl
from ninetoothed import Tensor, make


def share(programs, *tensors):
    """Every program gets each of these, to index through `source`."""
    return (
        each.tile((1,) * each.ndim).flatten()[(None,) * (programs.ndim - 1)].expand(programs.shape)
        if each.ndim
        else each
        for each in tensors
    )


# The sequence's length lives on the device, so that one CUDA graph serves every step.


def arrange_place(text, cached, pages, page_size, words, positions, slots, starts, lengths):
    tiled = [each.tile((128,)) for each in (words, positions, slots)]
    inputs = share(tiled[0], text, cached, pages, page_size)
    return *inputs, *tiled, *share(tiled[0], starts, lengths)


def place_tokens(text, cached, pages, page_size, words, positions, slots, starts, lengths):
    first, count = cached.source[0], words.source.shape[0]
    position = first + words.offsets(0)
    words = text.source[ntl.where(position < first + count, position, -1)]
    positions = position
    slots = pages.source[position // page_size] * page_size + position % page_size
    starts.source[0], starts.source[1], lengths.source[0] = 0, count, first + count


place = make(arrange_place, place_tokens, [Tensor(rank) for rank in (1, 1, 1, 0, 1, 1, 1, 1, 1)])


def arrange_advance(word, seed, length, text, cached, uniform):
    return word, seed, length, *share(word, text), cached, uniform


def add_word(word, seed, length, text, cached, uniform):
    text.source[length] = word
    cached = length
    uniform = ntl.rand(seed, length)


advance = make(arrange_advance, add_word, [Tensor(rank) for rank in (1, 0, 1, 1, 1, 1)])


# For one token on a GPU, these two do a norm, a matrix product and what follows it in one launch.
# Rotary embedding and SwiGLU both work on pairs, so a program takes two blocks of whole rows.


def shape_for(width):
    """The rows of a block, and the warps of a program. The two blocks must fit in its registers."""
    lanes = 1 << (width - 1).bit_length()
    return min(max(16384 // lanes, 1), 4), 4 if lanes <= 2048 else 8


def arrange_pairs(x, gain, epsilon, weight, bias, half, rows):
    """The pairs are rows `i` and `half + i` of each `2 * half` rows."""

    def pair_up(tensor):
        blocks = tensor.tile((half, -1)).ravel().squeeze(1)
        blocks = blocks.tile((1, rows, -1)).tile((2, 1, 1)).squeeze(2)
        blocks.dtype = blocks.dtype.squeeze((1, 2))
        blocks.dtype.dtype = blocks.dtype.dtype.squeeze(0)
        return blocks

    weight, bias = pair_up(weight), pair_up(bias[:, None])
    x, gain = (each[None].tile((1, -1)).expand(weight.shape) for each in (x, gain))
    return x, gain, epsilon, weight, bias


def project_pairs(x, gain, epsilon, weight, bias):
    weights, biases = (weight[0], weight[1]), (bias[0], bias[1])
    # No load moves past this, so all of those are on their way at once.
    ntl.debug_barrier()
    scaled = x * gain
    scale = ntl.rsqrt(ntl.sum(x * x) / x.source.shape[0] + epsilon)
    return [ntl.sum(weights[i] * scaled, 1, keep_dims=True) * scale + biases[i] for i in (0, 1)]


def projection_tensors(width):
    return Tensor((width,)), Tensor((width,)), Tensor(0), Tensor((None, width)), Tensor(1)


def make_query(width, head_size):
    """Makes the token's rotated query, and writes its key and value to the caches."""
    half, (most_rows, warps) = head_size // 2, shape_for(width)
    rows = math.gcd(most_rows, half)

    def arrangement(x, gain, epsilon, weight, bias, *others):
        inputs = arrange_pairs(x, gain, epsilon, weight, bias, half, rows)
        return *inputs, *share(inputs[0], *others)

    def query_key_value(
        x, gain, epsilon, weight, bias, positions, slots, cos, sin, query, keys, values
    ):
        head, pair = divmod(weight[0].offsets(0)[:, None], head_size)
        key_head = head - query.source.shape[0]
        value_head = key_head - keys.source.shape[2]
        position, slot = positions.source[0], slots.source[0]

        first, second = project_pairs(x, gain, epsilon, weight, bias)
        cosine, sine = cos.source[position, pair], sin.source[position, pair]
        page, place = divmod(slot, keys.source.shape[1])
        rotated = first * cosine - second * sine, first * sine + second * cosine
        for i in 0, 1:
            # Of the three heads, only one is inside its array.
            query.source[head, pair + i * half] = rotated[i]
            keys.source[page, place, key_head, pair + i * half] = rotated[i]
            values.source[page, place, value_head, pair + i * half] = (first, second)[i]

    tensors = *projection_tensors(width), *map(Tensor, (1, 1, 2, 2, 2, 4, 4))
    return make(arrangement, query_key_value, tensors, num_warps=warps)


def make_gate(width):
    """The weight has the gate's rows, and then as many more."""
    rows, warps = shape_for(width)

    def arrangement(x, gain, epsilon, weight, bias, output):
        inputs = arrange_pairs(x, gain, epsilon, weight, bias, output.shape[0], rows)
        return *inputs, output[:, None].tile((rows, 1)).permute((1, 0))

    def gate_and_up(x, gain, epsilon, weight, bias, output):
        gate, up = project_pairs(x, gain, epsilon, weight, bias)
        output = gate * ntl.sigmoid(gate) * up

    return make(arrangement, gate_and_up, (*projection_tensors(width), Tensor(1)), num_warps=warps)
