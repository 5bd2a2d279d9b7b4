"""The model, as four operator functions. A step is `embed`, each `layer`, `predict` and `choose`.

They run only while CMake configures. Each becomes one C function, which launches its kernels.
The running total `x` is float32, and what goes into a matrix product is bfloat16.
"""

import functools
import math
from dataclasses import dataclass

import own_kernels

from ninetoothed import Symbol, Tensor, bfloat16, empty, float32, int32, make, uint8
from ninetoothed.kernels import (
    append_cache,
    embedding,
    linear,
    paged_attention,
    quantized_linear,
    rms_norm,
    rotary_embedding,
    sample,
    swiglu,
)

# With bounds, kernels need no variants for arrays too large for 32-bit indices.
TOKENS = Symbol("tokens", lower_bound=1, upper_bound=4096)
PAGES = Symbol("pages", lower_bound=1, upper_bound=2**13)
LENGTH = Symbol("length", lower_bound=1, upper_bound=2**24)

# For each 32 weights.
BLOCK_BYTES = {"q8_0": 34, "q4_0": 18}

norm = make(*rms_norm.premake(ndim=2))


@dataclass(frozen=True)
class Model:
    format: str | None
    """Of quantised weights."""
    packed: bool
    """Whether `pack_weight` has put those in the order that suits the CPU."""
    words: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_size: int
    page_size: int
    epsilon: float

    def table(self, rows, columns):
        if self.format is None:
            return Tensor((rows, columns), dtype=bfloat16)
        return Tensor((rows, -(-columns // 32) * BLOCK_BYTES[self.format]), dtype=uint8)

    def weight(self, rows, columns):
        if self.packed:
            return Tensor((-(-rows // 32), 32 * self.table(rows, columns).shape[1]), dtype=uint8)
        return self.table(rows, columns)

    def projection(self, rows, columns):
        """A weight and its bias, which is zeros in most models."""
        return self.weight(rows, columns), Tensor((rows,), dtype=bfloat16)

    def linear(self, **options):
        if self.format is None:
            return make(*linear.premake(bfloat16, **options))
        return make(*quantized_linear.premake(bfloat16, self.format, packed=self.packed, **options))


def integers(length):
    return Tensor((length,), dtype=int32)


def row_major(function):
    """Refuses other layouts, so that the kernels' variants for those need not be built."""

    @functools.wraps(function)
    def checked(*arguments):
        for array in (each for each in arguments if hasattr(each, "stride")):
            for axis in range(array.ndim):
                assert array.stride(axis) == math.prod(array.shape[axis + 1 :]), "not row-major"
        function(*arguments)

    return checked


def premake_embed(**fields):
    model = Model(**fields)
    look_up = make(*embedding.premake(bfloat16, float32, format=model.format))

    @row_major
    def embed(text, cached, page_table, table, x, positions, slots, query_starts, key_lengths):
        """Starts a step for the tokens of `text` that follow the `cached` ones."""
        words = empty(positions.shape, int32)
        outputs = words, positions, slots, query_starts, key_lengths
        own_kernels.place(text, cached, page_table[0], model.page_size, *outputs)
        look_up(words, table, x)

    return embed, (
        *(integers(LENGTH), integers(1), Tensor((1, PAGES), dtype=int32)),
        model.table(model.words, model.width),
        Tensor((TOKENS, model.width), dtype=float32),
        *(integers(TOKENS), integers(TOKENS), integers(2), integers(1)),
    )


def premake_layer(**fields):
    model = Model(**fields)
    width, hidden, epsilon = model.width, model.hidden, model.epsilon
    heads, key_heads, head_size = model.heads, model.key_heads, model.head_size
    all_heads = heads + 2 * key_heads

    project = model.linear(bias=True)
    project_and_add = model.linear(bias=True, residual=True, output_dtype=float32)
    rotate = make(*rotary_embedding.premake(ndim=3))
    append = make(*append_cache.premake())
    attend = make(*paged_attention.premake(bfloat16, head_size))
    gate = make(*swiglu.premake(ndim=2))
    fused_query = own_kernels.make_query(width, head_size)
    fused_gate = own_kernels.make_gate(width)

    @row_major
    def layer(
        x, positions, slots, page_table, query_starts, key_lengths, cos, sin, keys, values,
        first_gain, qkv, qkv_bias, out, out_bias,
        second_gain, gate_up, gate_up_bias, down, down_bias,
    ):  # fmt: skip
        tokens = x.shape[0]
        # For one token, a GPU would spend longer between small kernels than in them.
        is_fused = x.device.type == "cuda" and not model.format and tokens == 1
        # In each page, the places of one head lie together.
        caches = keys.transpose(1, 2), values.transpose(1, 2)

        def norm_and_project(gain, weight, bias):
            normed, result = empty(x.shape, bfloat16), empty((tokens, len(bias)), bfloat16)
            norm(x, gain, epsilon, normed)
            project(normed, weight, bias, result)
            return result

        if is_fused:
            query = empty((1, heads, head_size), bfloat16)
            inputs = x[0], first_gain, epsilon, qkv, qkv_bias, positions, slots, cos, sin
            fused_query(*inputs, query[0], *caches)
        else:
            every = norm_and_project(first_gain, qkv, qkv_bias).view(tokens, all_heads, head_size)
            query, key, value = every.split((heads, key_heads, key_heads), 1)
            rotate(every[:, :-key_heads], positions, cos, sin, every[:, :-key_heads])
            append(key, value, slots, *caches)

        attended = empty(query.shape, bfloat16)
        attend(query, *caches, page_table, query_starts, key_lengths, head_size**-0.5, attended)
        project_and_add(attended.flatten(1), out, out_bias, x, x)

        gated = empty((tokens, hidden), bfloat16)
        if is_fused:
            fused_gate(x[0], second_gain, epsilon, gate_up, gate_up_bias, gated[0])
        else:
            gate(*norm_and_project(second_gain, gate_up, gate_up_bias).chunk(2, 1), gated)
        project_and_add(gated, down, down_bias, x, x)

    return layer, (
        Tensor((TOKENS, width), dtype=float32),
        *(integers(TOKENS), integers(TOKENS), Tensor((1, PAGES), dtype=int32)),
        *(integers(2), integers(1)),
        *(Tensor((LENGTH, head_size // 2), dtype=float32) for _ in range(2)),
        *(Tensor((PAGES, key_heads, model.page_size, head_size), dtype=bfloat16) for _ in range(2)),
        Tensor((width,), dtype=bfloat16),
        *model.projection(all_heads * head_size, width),
        *model.projection(width, heads * head_size),
        Tensor((width,), dtype=bfloat16),
        *model.projection(2 * hidden, width),
        *model.projection(width, hidden),
    )


def premake_predict(**fields):
    model = Model(**fields)
    project = model.linear(output_dtype=float32)

    @row_major
    def predict(x, gain, weight, logits):
        normed = empty(x.shape, bfloat16)
        norm(x, gain, model.epsilon, normed)
        project(normed, weight, logits)

    return predict, (
        Tensor((1, model.width), dtype=float32),
        Tensor((model.width,), dtype=bfloat16),
        model.weight(model.words, model.width),
        Tensor((1, model.words), dtype=float32),
    )


def premake_choose(**fields):
    draw = make(*sample.premake(float32))

    @row_major
    def choose(logits, uniform, temperature, top_k, top_p, seed, key_lengths, text, cached):
        """Ends a step: adds a word to `text`, and draws the `uniform` of the next step."""
        word = empty((1,), int32)
        draw(logits, uniform, temperature, top_k, top_p, word)
        own_kernels.advance(word, seed, key_lengths, text, cached, uniform)

    return choose, (
        Tensor((1, fields["words"]), dtype=float32),
        Tensor((1,), dtype=float32),
        *(Tensor(0, dtype=dtype) for dtype in (float32, int32, float32, int32)),
        *(integers(1), integers(LENGTH), integers(1)),
    )
