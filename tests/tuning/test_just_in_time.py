import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from ninetoothed._calling.just_in_time import Call
from ninetoothed._tuning import timing
from ninetoothed.utils import calculate_default_configs
from support.graphs import capture
from support.language import assert_close, elementwise, random


def accumulate(x, y, step):
    y += x * step


def candidates(*tile, **options):
    def application(x):
        x = 0

    tensors = (Tensor(len(tile)),)
    return ninetoothed.make(lambda x: x.tile(tile), application, tensors, **options)._candidates.all


def test_candidates_are_all_combinations_that_fit():
    a, b = ninetoothed.block_size(), Symbol("b", meta=True, lower_bound=30, upper_bound=300)
    found = candidates(a, b, num_warps=(4, 8), num_stages=2)
    sizes = [(x, y) for x in (32, 64, 128, 256, 512, 1024) for y in (32, 64, 128, 256)]
    assert found == [(s, warps, 2) for s in sizes if s[0] * s[1] <= 32768 for warps in (4, 8)]


def test_a_large_space_is_solved_before_it_is_listed():
    a, b, c = (Symbol(x, meta=True, lower_bound=30, power_of_two=False) for x in "abc")
    found = {candidate.meta_values for candidate in candidates(a, b, c + 1)}
    near = range(30, 40)
    assert found == {
        (x, y, z) for x in near for y in near for z in near if x * y * (z + 1) <= 32768
    }


def test_constexpr_symbols_count_at_their_upper_bound():
    block = ninetoothed.block_size()
    assert len(candidates(block, Symbol("n", constexpr=True, upper_bound=512))) == 2
    assert len(candidates(block // 2, Symbol("n", constexpr=True, upper_bound=512))) == 3
    with pytest.raises(ValueError, match="lower the bounds"):
        candidates(block, Symbol("n", constexpr=True))
    assert len(candidates(1024, Symbol("n", constexpr=True))) == 1


def test_max_num_configs_spaces_evenly_from_the_first():
    kept = candidates(ninetoothed.block_size(), max_num_configs=3)
    assert [candidate.meta_values for candidate in kept] == [(32,), (128,), (512,)]


@pytest.mark.parametrize(
    ("bounds", "options"),
    [
        ((64, 256), {"num_warps": (2, 4)}),
        ((None, None), {"max_num_configs": 1}),
        ((64, 64), {"num_warps": (4,)}),
    ],
)
def test_an_in_place_kernel_applies_once(device, bounds, options, choices):
    kernel = elementwise(accumulate, 2, 2, 0, block=ninetoothed.block_size(*bounds), **options)
    x, buffer = random(50, 33, device=device), random(50, 70, device=device)
    expected = buffer.clone()
    for step in (1, 2, 3):
        kernel(x, buffer[:, 1:67:2], step)
        expected[:, 1:67:2] += x * step
    assert_close(buffer, expected)
    # A new scalar is no reason to tune again, and the CPU does not search at all.
    assert len(choices()) == (device == "cuda" and bounds == (64, 256))


@pytest.mark.gpu
def test_a_choice_persists_and_a_new_shape_gets_its_own(choices, monkeypatch):
    def call(length):
        x, y = random(length, device="cuda"), torch.zeros(length, device="cuda")
        elementwise(accumulate, 1, 1, 0, block=ninetoothed.block_size(64, 128))(x, y, 1)
        assert_close(y, x)

    call(1000)
    call(2000)
    assert len(choices()) == 2
    monkeypatch.delattr(timing, "sampler")
    call(1000)


@pytest.mark.gpu
def test_a_first_call_during_graph_capture_is_not_timed(choices):
    kernel = elementwise(accumulate, 1, 1, 0, block=ninetoothed.block_size(64, 128))
    x, y = random(500, device="cuda"), torch.zeros(500, device="cuda")
    with capture() as graph:
        kernel(x, y, 2)
    graph.replay()
    assert_close(y, x * 2)
    assert not choices()


def test_the_cpu_prefers_large_blocks_and_runs_a_threads_programs_in_order():
    def application(x):
        previous = x.source[x.offsets(0)[:, None] - x.shape[0], x.offsets(1)[None, :]]
        x = x.shape[0] + x.shape[1] + ntl.max(previous)

    x = torch.zeros(256, 8)
    ninetoothed.make(lambda x: x.tile((ninetoothed.block_size(), 8)), application, [Tensor(2)])(x)
    assert x[::128, 0].tolist() == [136, 272]


def test_a_candidate_that_the_body_refuses_is_passed_over(choices):
    def application(x, y):
        ntl.static_assert(x.shape[0] == 64)
        y = x

    kernel = elementwise(application, 1, 1, block=ninetoothed.block_size(32, 128))
    call, space = Call(kernel._kernel, (random(300), torch.zeros(300))), kernel._candidates
    assert space.by_timing(call, space.choose(call), "a GPU").meta_values == (64,)


@pytest.mark.filterwarnings("error")
def test_a_choice_is_timed_on_copies_and_then_recalled(choices, stated_times):
    """Only a call on a GPU is tuned, but the work is the same on the CPU."""
    x, y = random(300), torch.zeros(300)

    def choose():
        kernel = elementwise(accumulate, 1, 1, 0, block=ninetoothed.block_size(64, 128))
        call, space = Call(kernel._kernel, (x, y, 1)), kernel._candidates
        return space.by_timing(call, space.choose(call), "a GPU").meta_values

    stated_times += [1.0, 2.0]
    assert choose() == choose() == (64,)
    assert not y.any()
    (stored,) = choices()
    # As the first release wrote it.
    stored.write_text('{"version": 1, "question": "", "answer": [[128], null, null]}')
    assert choose() == (128,)


@pytest.mark.gpu
def test_candidates_that_disagree_warn_and_one_runs(choices):
    def block_length(x):
        x = x.shape[0]

    x = torch.zeros(300, device="cuda")
    with pytest.warns(UserWarning, match="=128 does not agree with .*=64: in x, 300 of 300"):
        elementwise(block_length, 1, block=ninetoothed.block_size(64, 128))(x)
    assert x.unique().tolist() in ([64], [128])


def test_default_configs():
    warps, stages = calculate_default_configs()
    shared = torch.cuda.is_available() and torch.cuda.get_device_properties(0)
    assert (warps, stages) == (8, shared.shared_memory_per_block_optin // 32768 if shared else 1)
