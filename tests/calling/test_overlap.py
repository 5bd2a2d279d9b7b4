"""Arrays that share memory. A call is right or is refused, and a right one is never refused."""

import functools
import json

import pytest
import torch
import torch.nn.functional as F

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._calling import operators
from ninetoothed._calling.just_in_time import _recent
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._package.record import describe, record_text
from ninetoothed._variants.specialize import specialize_ahead_of_time
from ninetoothed.kernels import addmm, attention, matmul, rms_norm, rotary_embedding, softmax
from support.language import assert_close, elementwise, random, row, row_blocks
from support.operators import sweep


@pytest.fixture(params=["with footprints", "as first released"])
def any_record(request, monkeypatch):
    """The first release wrote no footprints, and the launcher must do without them."""
    if request.param == "as first released":

        def without_footprints(record):
            record = json.loads(json.dumps(record))
            for parameter in record["specializations"][0]["parameters"]:
                parameter.pop("footprint", None)
            return record_text(record)

        monkeypatch.setattr(operators, "record_text", without_footprints)
    _recent.clear()
    yield
    _recent.clear()


def double(x, out):
    out = 2 * x


def check_as_if_read_first(kernel, reference, whole, *views):
    """Each of `views` takes an array from the buffer, the output last. Nothing else may change."""
    expected = whole.clone()
    views[-1](expected).copy_(reference(*(view(whole).clone() for view in views[:-1])))
    kernel(*(view(whole) for view in views))
    assert_close(whole, expected, 1e-4)


ELEMENTWISE = {
    "shifted up": (lambda a: a[:-1], lambda a: a[1:]),
    "shifted down": (lambda a: a[1:], lambda a: a[:-1]),
    "shifted right": (lambda a: a[:, :-1], lambda a: a[:, 1:]),
    "transposed": (lambda a: a.T, lambda a: a),
    "its own first row": (lambda a: a[:1].expand_as(a), lambda a: a),
    "spread out": (lambda a: a[:50], lambda a: a[::2]),
    "in place": (lambda a: a, lambda a: a),
    "two halves": (lambda a: a[:, :50], lambda a: a[:, 50:]),
    "interleaved": (lambda a: a[:, ::2], lambda a: a[:, 1::2]),
}


def test_an_elementwise_kernel_reads_its_input_first(any_record, device):
    kernel = elementwise(double, 2, 2)
    for x, out in ELEMENTWISE.values():
        # The call that is remembered has the same shapes and strides, and no overlap.
        kernel(x(random(100, 100, device=device)), out(random(100, 100, device=device)))
        for _ in range(2):
            check_as_if_read_first(kernel, lambda x: 2 * x, random(100, 100, device=device), x, out)


def test_a_reversed_input(any_record):
    whole = random(1000).numpy()
    expected = 2 * whole[::-1]
    elementwise(double, 1, 1)(whole[::-1], whole)
    assert_close(torch.as_tensor(whole), expected)


def test_an_output_of_a_wider_type_at_the_same_address(any_record, device):
    out = random(1000, device=device)
    x = out.view(torch.float16)[:1000].copy_(random(1000))
    expected = 2 * x.float()
    elementwise(double, 1, 1)(x, out)
    assert_close(out, expected)


def test_an_output_may_repeat_an_element_only_with_one_value(any_record, device):
    kernel, whole = elementwise(double, 2, 2), random(200, device=device)
    before = whole.clone()
    for strides in ((0, 1), (1, 1), (2, 4)):
        with pytest.raises(ValueError, match=r"the output `out` .* would be written twice"):
            kernel(random(3, 40, device=device), whole.as_strided((3, 40), strides))
    assert torch.equal(whole, before)

    # These axes do not nest, but no element comes twice.
    x, out = random(3, 40, device=device), whole.as_strided((3, 40), (2, 3))
    kernel(x, out)
    assert_close(out, 2 * x)

    x = random(100, device=device)
    kernel(x.expand(3, 100), whole[:100].expand(3, 100))
    assert_close(whole[:100], 2 * x)
    kernel(whole[:100].expand(3, 100), whole[:100].expand(3, 100))
    assert_close(whole[:100], 4 * x)


def test_two_outputs_may_be_the_same_or_apart(any_record, device):
    def application(x, first, second):
        first = x + 1
        second = x + 2

    kernel, x = elementwise(application, 1, 1, 1), random(500, device=device)
    whole = random(1000, device=device)
    before = whole.clone()
    with pytest.raises(ValueError, match="the outputs `first` and `second` overlap"):
        kernel(x, whole[:500], whole[499:999])
    assert torch.equal(whole, before)
    kernel(x, whole[::2], whole[1::2])
    assert_close(whole, torch.stack((x + 1, x + 2), 1).flatten())
    kernel(x, whole[:500], whole[:500])
    assert_close(whole[:500], x + 2)


def test_a_scan_reads_what_it_wrote(any_record, device):
    def columns(tensor):
        arranged = tensor.tile((1, 64)).tile((-1, 1))
        arranged.dtype = arranged.dtype.squeeze(1)
        return arranged

    def application(x, previous, following):
        for t in range(x.shape[0]):
            following[t] = previous[t] + x[t]

    tensors = [Tensor(2) for _ in range(3)]
    kernel = ninetoothed.make(lambda *x: tuple(map(columns, x)), application, tensors, num_stages=1)
    x, states = random(9, 200, device=device), random(10, 200, device=device)
    expected = torch.cat((states[:1], x)).cumsum(0)
    kernel(x, states[:-1], states[1:])
    assert_close(states, expected)


def test_appending_to_a_cache_that_is_then_read(any_record, device):
    def arrangement(entry, slot, cache, total):
        entries = cache.tile((1, 1, 16)).tile((1, -1, 1)).squeeze(1)
        entries.dtype = entries.dtype.squeeze((0, 2))
        entries.dtype.dtype = entries.dtype.dtype.squeeze((0, 1))
        return row(entry, 16), row(slot, 16), entries, row(total, 16)

    def application(entry, slot, cache, total):
        slot = entry
        sums = ntl.zeros(total.shape, ntl.float32)
        for i in range(cache.shape[0]):
            sums += cache[i]
        total = sums

    kernel = ninetoothed.make(arrangement, application, [Tensor(n) for n in (2, 2, 3, 2)])
    cache, total = random(4, 6, 16, device=device), random(4, 16, device=device)
    expected = cache.clone()
    for position in range(6):
        expected[:, position] = entry = random(4, 16, device=device)
        kernel(entry, cache[:, position], cache, total)
        assert_close(total, expected.sum(1))
    assert_close(cache, expected)

    # Here the cache grows, so at first it is no larger than the entry.
    for position in range(6):
        kernel(random(4, 16, device=device), cache[:, position], cache[:, : position + 1], total)
        assert_close(total, cache[:, : position + 1].sum(1))


def test_a_cache_that_is_written_flat_and_read_by_pages(any_record, device):
    def arrangement(entry, position, flat, pages, total):
        return row(entry, 16), position, flat, pages, row(total, 16)

    def application(entry, position, flat, pages, total):
        page, columns = ntl.program_id(0), entry.offsets(1)
        flat.source[page * 6 + position, columns] = entry
        sums = ntl.zeros(total.shape, ntl.float32)
        for i in range(position + 1):
            sums += pages.source[page, i, columns]
        total = sums

    kernel = ninetoothed.make(arrangement, application, [Tensor(n) for n in (2, 0, 2, 3, 2)])
    cache, total = random(4, 6, 16, device=device), random(4, 16, device=device)
    for pages in (cache, cache[:, :3]):
        entry = random(4, 16, device=device)
        kernel(entry, 2, cache.view(24, 16), pages, total)
        assert_close(total, cache[:, :2].sum(1) + entry)


def test_one_value_for_each_row_may_go_to_a_stretched_output(device):
    def application(x, out):
        out = ntl.sum(x)

    x, sums = random(3, 40, device=device), random(3, 1, device=device)
    kernel = ninetoothed.make(lambda *x: [row(t, 64) for t in x], application, [Tensor(2)] * 2)
    kernel(x, sums.expand(3, 40))
    assert_close(sums, x.sum(1, keepdim=True))


def test_one_half_from_the_other_with_the_whole_matrix_passed_twice(any_record, device):
    def arrangement(x, out):
        return x[:, :64].tile((4, 16)), out[:, 64:].tile((4, 16))

    whole = random(10, 128, device=device)
    expected = torch.cat((whole[:, :64], 2 * whole[:, :64]), 1)
    ninetoothed.make(arrangement, double, (Tensor(2), Tensor(2)))(whole, whole)
    assert_close(whole, expected)


def test_two_outputs_that_are_arranged_to_be_apart(device):
    def arrangement(x, left, right):
        return x.tile((4, 16)), left[:, :64].tile((4, 16)), right[:, 64:].tile((4, 16))

    def application(x, left, right):
        left = x
        right = -x

    x, whole = random(10, 64, device=device), random(10, 128, device=device)
    ninetoothed.make(arrangement, application, [Tensor(2) for _ in range(3)])(x, whole, whole)
    assert_close(whole, torch.cat((x, -x), 1))


def test_atomics_may_add_up_in_one_element(any_record, device):
    def application(x, out):
        ntl.atomic_add(out.source.data_ptr() + out.offsets(), x)

    x, total = random(256, device=device), torch.zeros(1, device=device)
    elementwise(application, 1, 1)(x, total.expand(256))
    assert_close(total, x.sum(), 1e-4)


def test_an_output_that_is_skipped_may_be_any_array(device):
    def application(x, wanted, extra, out):
        if wanted:
            extra = -x
        out = 2 * x

    x, out = random(300, device=device), random(300, device=device)
    elementwise(application, 1, 0, 1, 1)(x, False, out[:1].expand(300), out)
    assert_close(out, 2 * x)


def test_an_input_that_is_converted_in_its_own_name_may_be_stretched(any_record, device):
    def application(x, out):
        x = x.to(ntl.float32)
        out = x * x

    x, out = random(100, device=device), random(3, 100, device=device)
    elementwise(application, 2, 2)(x.expand(3, 100), out)
    assert_close(out, x * x)


def test_a_gather_and_a_scatter_in_place(device):
    def gather(order, x, out):
        out = x.source[order]

    def scatter(order, x, out):
        out.source[order] = x

    order = torch.randperm(1024, generator=torch.Generator().manual_seed(0)).to(device)
    whole = random(1024, device=device)
    before = whole.clone()
    elementwise(gather, 1, 1, 1)(order, whole, whole)
    assert_close(whole, before[order])
    elementwise(scatter, 1, 1, 1)(order, whole, whole)
    assert_close(whole, before)


def test_a_transpose_in_place(device):
    def arrangement(x, out):
        return x.permute((1, 0)).tile((16, 16)), out.tile((16, 16))

    kernel = ninetoothed.make(arrangement, double, (Tensor(2), Tensor(2)))
    whole, same = random(50, 50, device=device), lambda a: a
    check_as_if_read_first(kernel, lambda x: 2 * x.T, whole, same, same)


def test_a_row_kernel(device):
    kernel = ninetoothed.make(*rms_norm.premake(2, block_size=32))

    def reference(x, weight):
        return F.rms_norm(x, x.shape[-1:], weight, 1e-5)

    for x, weight, out in (
        (lambda a: a[:-2], lambda a: a[-1], lambda a: a[1:-1]),
        (lambda a: a[:-1, :-32], lambda a: a[-1, 32:], lambda a: a[:-1, 32:]),
        (lambda a: a, lambda a: a[0], lambda a: a),
    ):
        whole = random(7, 5000, device=device)
        run = lambda x, weight, out: kernel(x, weight, 1e-5, out)  # noqa: E731
        check_as_if_read_first(run, reference, whole, x, weight, out)


def test_rows_that_are_shifted_among_programs(any_record, device):
    def application(x, out):
        for i in range(x.shape[0]):
            out[i] = 2 * x[i] + x.source.shape[1]

    tensors = Tensor(2), Tensor(2)
    kernel = ninetoothed.make(lambda *x: [row_blocks(a, 32) for a in x], application, tensors)
    whole = random(7, 100, device=device)
    check_as_if_read_first(kernel, lambda x: 2 * x + 100, whole, *ELEMENTWISE["shifted up"])


def test_a_product_into_its_own_operand(device):
    kernel, same = ninetoothed.make(*matmul.premake(None, 16, 16, 16)), lambda a: a
    check_as_if_read_first(kernel, torch.matmul, random(40, 40, device=device), same, same, same)


@pytest.mark.parametrize(
    ("premake", "name"),
    [
        (functools.partial(softmax.premake, 3), "input"),
        (functools.partial(rms_norm.premake, 2), "input"),
        (functools.partial(rotary_embedding.premake, 3), "input"),
        (addmm.premake, "input"),
        (attention.premake, "query"),
    ],
)
def test_the_library_works_in_place_without_a_copy(premake, name):
    specialization = specialize_ahead_of_time(make_kernel(*premake("float16")), devices=())
    record = describe(sweep("kernel", lambda: specialization))
    names = [slot["name"] for slot in record["parameters"]]
    parameters = dict(zip(names, record["specializations"][0]["parameters"], strict=True))
    assert parameters[name]["footprint"]["alike"] == [names.index("output")]
    assert parameters["output"]["footprint"]["filled"]
