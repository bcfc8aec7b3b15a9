import importlib
import math
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
import torch._dynamo
from support.escaping import escape
from support.torch_checks import (
    assert_replays,
    assert_right_at_sizes_0_and_1,
    refusing,
    targets,
    trace,
)
from torch.fx.experimental import symbolic_shapes

import shapeguard as sg


def test_guard_strings():
    def f(a, b):
        assert a.shape[0] == b.shape[0] * 2
        return a

    traced = trace(f, torch.randn(16), torch.randn(8))
    relation, least = "L['a'].size()[0] == 2*L['b'].size()[0]", "2 <= L['b'].size()[0]"
    assert sg.produce_guards(traced) == [relation, least]
    assert sg.produce_guards(traced, ignore_static=False) == [
        relation,
        "L['a'].stride()[0] == 1",
        "L['a'].storage_offset() == 0",
        "L['b'].stride()[0] == 1",
        "L['b'].storage_offset() == 0",
        least,
    ]


STAY_SYMBOLIC = [
    lambda x: x.sum() + sum(x),
    lambda x: x / len(x),
    lambda x: x * x.shape[0] ** -0.5,
    lambda x: x / math.sqrt(x.size(0)),
    lambda x: x.new_ones(round(x.shape[0], -1)),
    lambda x: x * (x.shape[0] // 2 // -3),
    lambda x: x / np.sqrt(x.size(-1)) * (np.float64(2) * len(x)),
    lambda x: x + 1 if type(len(x)) is int and type(x) is torch.Tensor and type(int) is type else x,
    lambda x: x.view(np.prod(x.shape), 1),
    lambda x: torch._assert((x == x).all(), "not a number"),
    lambda x: torch.stft(x, 4, window=torch.hann_window(4), return_complex=True).abs(),
    lambda x: torch.distributions.Beta(x.exp(), 1.0).sample(),
    lambda x: torch.cat([x[x > 99], x[None]]),
    lambda x: torch.linspace(0, 1, len(x)),
    lambda x: torch.nn.utils.rnn.pad_sequence([x, x[:5], x[1:]]),
    lambda x: torch.distributions.Normal(x, 1).rsample(),
    lambda x: torch.distributions.Categorical(logits=x).sample(),
    lambda x: x[: min(x.shape[0], 5)],
    lambda x: x.new_zeros(max(x.shape[0] - 5, 1)),
    lambda x: x + 1 if isinstance(x.shape[0], int) else x - 1,
    lambda x: x[: torch.sym_min(x.shape[0], 5)] * torch.sym_max(x.shape[0], 2.5),
    lambda x: x * torch.sym_ite(x.shape[0] > 5, x.shape[0], 2) * torch.sym_sum([x.numel(), 1]),
    lambda x: x * torch.sym_int(torch.sym_float(x.shape[0]) / 3),
    lambda x: x * sg.sym_max(x.shape[0], 5),
    lambda x: torch.tensor([x.shape[0], 3]) + torch.tensor(x.shape),
    lambda x: torch.full((2,), x.shape[0]),
    lambda x: torch.arange(0, x.shape[0], 0.5),
    lambda x: x[[0, x.shape[0] - 1]],
    lambda x: x[x.shape[0] // 2],
    lambda x: x.clone().__setitem__(0, x.shape[0]),
    lambda x: (x.shape, x.numel(), torch.numel(x), x.shape[0] > 5, x.shape[0] / 2),
    lambda x: x.expand(2, 3, -1)[..., None, [0, 1], x.shape[0] - 2],
    lambda x: torch.tensor_split(x, 3),
    lambda x: x * torch.tensor([2, 3]).tolist()[1] * int(torch.tensor(4)),
    lambda x: x.view(x.shape.numel(), 1),
    refusing((0,), lambda x: x * torch.hann_window(len(x)) + torch.fft.fftfreq(len(x))),
    refusing((0,), lambda x: torch.fft.rfftfreq(len(x), 0.5)),
    lambda x: (torch.triu_indices(len(x), 5, 1), torch.tril_indices(9, len(x), -2)),
    lambda x: torch.outer(x, x).fill_diagonal_(0),
    lambda x: x[: int(len(x) * 0.75)] / float(len(x)),
    lambda x: x.new_zeros(int((x > 0).sum()) + 1) * float(x.max()),
    lambda x: (int(x.max() > 1), int(len(x) > 5), float(len(x) > 5)),
    lambda x: x * math.cos(len(x)) * math.log(len(x), 3) * min(1.0, len(x) / 5),
    lambda x: x.new_ones(math.isqrt(len(x)), (len(x) - 1).bit_length()),
    lambda x: torch.nn.functional.one_hot(x.argsort(), len(x)),
    lambda x: x[None, :, ..., None][:, 1 : len(x) - 1, 0],
]


@pytest.mark.parametrize("fn", STAY_SYMBOLIC)
def test_arithmetic_on_sizes_stays_symbolic(fn):
    traced = trace(fn, torch.randn(14))
    for size in (3, 7, 27):
        assert_replays(traced, fn, torch.randn(size))
    assert_right_at_sizes_0_and_1(fn, torch.randn(14))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * {14: 2}.get(x.shape[0], 3),
        lambda x: x * sum(range(x.shape[0])),
        lambda x: x * {"block7": 2}[f"block{int(len(x) / 2)}"] * len(str(float(len(x)))),
    ],
)
def test_what_needs_a_plain_int_fixes_the_size(fn):
    traced = trace(fn, torch.randn(14))
    assert_replays(traced, fn, torch.randn(14))
    assert not traced.check(torch.randn(7))


def test_sizes_that_an_assignment_needs_are_asserted_by_an_export():
    def fn(x, y):
        x[1::2] = y[None]
        return x

    program = sg.export(fn, (torch.ones(6), torch.zeros(3)), dynamic_shapes=("n", "m"))
    assert_replays(program, fn, torch.ones(9), torch.zeros(4))
    with pytest.raises(sg.RuntimeAssertError):
        program(torch.ones(9), torch.zeros(3))


def test_a_condition_that_cannot_matter_adds_no_guard():
    def fn(x, mask):
        causal = x.shape[0] > 1 and mask is None
        either = x.shape[0] == 1 or mask is not None
        return x * (2 if causal else 3), either

    for mask, serves_one in ((0, True), (None, False)):
        traced = sg.minimal_fx_tracer(fn)(sg.mark_oblivious(torch.ones(4), 0), mask)
        assert_replays(traced, fn, torch.ones(3), mask)
        assert traced.check(torch.ones(1), mask) is serves_one
        if serves_one:
            assert_replays(traced, fn, torch.ones(1), mask)


def test_checks_reach_the_solver_and_are_enforced():
    def fn(x, t):
        lo, mid, hi = t.tolist()
        torch._check(lo <= mid, lambda: "cuts out of order")
        torch._check(mid <= hi)
        return x * 2 if lo <= hi else x

    traced = trace(fn, torch.ones(4), torch.tensor([1, 2, 3]))
    assert_replays(traced, fn, torch.ones(6), torch.tensor([0, 5, 5]))
    with pytest.raises(sg.RuntimeAssertError, match="cuts out of order"):
        traced(torch.ones(6), torch.tensor([3, 2, 5]))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * torch.from_numpy(np.arange(x.shape[0])),
        lambda x: x * int(x.shape[0]),
        lambda x: x.double() * (len(x) + np.float32(0.1)),
        lambda x: x.double() * (np.float16(0.1) * len(x)),
    ],
)
def test_a_size_stays_symbolic_through_int_and_numpy(fn):
    assert_replays(trace(fn, torch.randn(14)), fn, torch.randn(7))


def test_torchs_questions_about_unbacked_values():
    answers = []

    def fn(t):
        n = t.item()
        symbolic_shapes.constrain_range(n, min=0, max=9)
        asks = ("guard_or_false", "guard_or_true", "statically_known_true")
        answers.extend(getattr(symbolic_shapes, ask)(c) for c in (n > 3, n < 10) for ask in asks)
        return torch.ones(n)

    traced = trace(fn, torch.tensor(5))
    assert traced(torch.tensor(2)).shape == (2,)
    assert answers == [False, True, False, True, True, True]
    with pytest.raises(sg.RuntimeAssertError):
        traced(torch.tensor(10))


def test_the_users_guard_or_false_guards_a_backed_size():
    traced = trace(lambda x: x + symbolic_shapes.guard_or_false(len(x) > 5), torch.ones(4))
    assert not traced.check(torch.ones(6))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * x.sum().item(),
        lambda x: (x[0].item(), (x > 0).tolist(), x.any().item()),
        lambda x: x[: (x > 0).sum()],
        lambda x: x[x > 0] / x.nonzero().shape[0],
        lambda x: torch.where(x > 0)[0].unique(return_counts=True),
        lambda x: x.repeat_interleave((x > 0).long()),
        lambda x: torch.nn.functional.one_hot((x > 0).long()),
        lambda x: torch.tensor([x.max(), x.min()]),
        lambda x: torch.equal(x, x.abs()),
    ],
)
def test_values_read_from_data(fn):
    traced = trace(fn, torch.ones(6))
    for _ in range(3):
        assert_replays(traced, fn, torch.randn(6))


def test_a_branch_on_data_in_compiled_code_is_refused():
    with pytest.raises(sg.DataDependentError, match="test_torch_sizes"):
        trace(lambda x: sorted([x.sum(), x.mean()]), torch.ones(3))


@pytest.mark.skipif(torch.__version__ < (2, 12), reason="mark_unbacked takes no bounds")
def test_dynamos_marks_count_with_their_bounds():
    x, y, z = torch.ones(4, 3), torch.ones(5), torch.ones(6)
    torch._dynamo.mark_dynamic(x, 0, min=3, max=8)
    torch._dynamo.decorators.mark_unbacked(y, 0, max=7)
    torch._dynamo.mark_static(z, 0)
    traced = trace(lambda x, y, z: (x + 1, y + 1, z + 1), x, y, z)

    def accepts(a, b, c):
        return traced.check(torch.ones(a, 3), torch.ones(b), torch.ones(c))

    assert accepts(8, 0, 6) and accepts(3, 1, 6)
    assert not any([accepts(9, 5, 6), accepts(2, 5, 6), accepts(4, 8, 6), accepts(4, 5, 7)])
    with pytest.raises(sg.ConstraintViolationError):
        trace(lambda x: x + torch.ones(4, 3), x)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x @ x,
        lambda x: x + x.t(),
        lambda x: x.view(5, -1),
        lambda x: x.t().view(-1),
        lambda x: x[7],
        lambda x: x.sum(2),
        lambda x: torch.cat([x, x.t()]),
        lambda x: x.long().mean(),
        lambda x: x.narrow(0, 2, 5),
        lambda x: torch.nn.functional.max_pool2d(x[None], 5),
        lambda x: torch.nn.functional.conv2d(x[None, None], torch.ones(1, 1, 5, 5)),
        lambda x: torch.linalg.det(x),
        lambda x: x.add_(x[:, :1, None]),
    ],
)
def test_a_mistake_raises_what_eager_raises(fn):
    with pytest.raises(Exception) as eager:
        fn(torch.ones(3, 4))
    with pytest.raises(type(eager.value)) as traced:
        trace(fn, torch.ones(3, 4))
    assert str(traced.value).splitlines()[0] == str(eager.value).splitlines()[0]


def test_huge_sizes_allocate_nothing():
    x = torch.ones(1).expand(1 << 20, 1 << 20)
    assert len(trace(lambda x: (x @ x).softmax(0), x).output_shapes[0]) == 2
    with pytest.raises(RuntimeError):
        trace(lambda x: x @ x[1:], x)


def test_a_tensor_used_after_its_trace_raises():
    kept = []
    trace(lambda x: escape(kept, x + 1), torch.ones(3))
    for use in (
        lambda: kept[0] * 2,
        kept[0].tolist,
        lambda: trace(lambda x: x + kept[0], torch.ones(3)),
    ):
        with pytest.raises(sg.UnsupportedError, match="after its trace"):
            use()


def test_a_trace_needs_no_sympy_and_leaves_torch_compile_working():
    script = """if True:
        import sys, torch, shapeguard as sg
        from torch.utils.checkpoint import checkpoint
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.GELU(), torch.nn.Flatten())
        x = torch.ones(2, 3, 8, 9)
        sg.minimal_fx_tracer(model, dynamic=True)(x)(torch.ones(5, 3, 6, 7))
        assert "sympy" not in sys.modules

        # This imports dynamo in the middle of a trace.
        sg.minimal_fx_tracer(lambda x: checkpoint(model, x, use_reentrant=False))(x)
        fn = lambda x: model(x) * torch.compiler.is_compiling()
        assert torch.compile(fn, backend="eager", fullgraph=True)(x).any()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_tensor_over_an_array_sees_later_changes_to_it():
    table = np.arange(3.0)

    def fn(x):
        return x * torch.from_numpy(table) + torch.from_dlpack(table)

    traced = trace(fn, torch.ones(4, 3))
    table += 5
    assert_replays(traced, fn, torch.ones(2, 3))


def test_a_write_to_an_arrays_memory_is_replayed():
    table = np.arange(3.0)
    traced = trace(lambda x: torch.from_numpy(table).add_(x), torch.ones(3))
    assert table.tolist() == [0, 1, 2]
    traced(torch.ones(3))
    assert table.tolist() == [1, 2, 3]

    def copies(x):
        return torch.tensor(table).add_(x)

    assert_replays(trace(copies, torch.ones(3)), copies, torch.ones(3))


def test_verify_finds_a_size_that_overflows_a_narrow_dtype():
    def fn(x):
        return torch.tensor(len(x) * 24, dtype=torch.int8)

    assert sg.verify(fn, (torch.ones(3),), dynamic_shapes=("n",)).counterexample == {"n": 6}


def test_int_and_float_are_themselves_wherever_they_are_not_called():
    def fn(x):
        parsed = int("f", 16), float("inf"), int.from_bytes(b"a"), {int: str}.get(int)(4)
        return parsed, isinstance(3, int), torch.zeros(2, dtype=int), x.to(float), int(len(x) / 2)

    before = dict(globals())
    assert_replays(trace(fn, torch.ones(3)), fn, torch.ones(8))
    assert list(globals().items()) == list(before.items())


def test_a_slice_of_a_whole_axis_is_no_operation():
    assert targets(trace(lambda x: x[:, None, :], torch.ones(3, 4))) == ["aten.unsqueeze.default"]


def test_helpers_in_the_projects_other_modules_keep_sizes_symbolic(tmp_path, monkeypatch):
    (tmp_path / "halves.py").write_text("def half(x):\n    return x[: int(len(x) / 2)]\n")
    (tmp_path / "network.py").write_text("import halves\ndef run(x):\n    return halves.half(x)\n")
    monkeypatch.syspath_prepend(tmp_path)
    run = importlib.import_module("network").run
    assert_replays(trace(run, torch.randn(6)), run, torch.randn(9))
    assert "len" not in vars(sys.modules["halves"])


def test_a_test_of_a_tensor_that_only_raises_is_a_runtime_assert():
    def fn(x):
        if x.isnan().any():
            raise ValueError("not a number")
        return x + 1

    traced = trace(fn, torch.ones(3))
    assert_replays(traced, fn, torch.ones(5))
    with pytest.raises(sg.RuntimeAssertError, match="raises for these values"):
        traced(torch.full((5,), math.nan))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * {"w3": 2, "w4": 5}.get(f"w{len(x)}", 0),
        lambda x: x * len(str(x.shape)),
        lambda x: {f"rows{x.size(0)}": x},
    ],
)
def test_the_name_of_a_size_is_not_taken_for_its_digits(fn):
    assert not sg.minimal_fx_tracer(fn, dynamic=True)(torch.ones(3)).check(torch.ones(4))
    compiled = sg.compile(fn)
    for length in (5, 4, 3, 120):
        torch.testing.assert_close(compiled(torch.ones(length)), fn(torch.ones(length)))


def test_printing_fixes_no_size_and_shows_one_that_is_fixed(capsys):
    def fn(x):
        hash(x.shape[1])
        print(x.shape)
        return x + 1

    traced = sg.minimal_fx_tracer(fn, dynamic=True)(torch.ones(3, 4))
    assert capsys.readouterr().out == "torch.Size([s0, 4])\n"
    assert traced.check(torch.ones(5, 4))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[len(x) > 3],
        lambda x: x[len(x) - 1, len(x) > 3],
        lambda x: x[:, [len(x) > 3, len(x) > 4]],
        lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=len(x) > 3),
    ],
)
def test_a_comparison_of_sizes_serves_as_a_mask_or_a_flag(fn):
    compiled = sg.compile(fn, dynamic=True)
    for length in (6, 3, 4, 7):
        x = torch.randn(length, 2)
        torch.testing.assert_close(compiled(x), fn(x))


def test_a_distributions_checks_of_its_arguments_are_runtime_asserts():
    def fn(x):  # importing dynamo turns the checks off by default
        return torch.distributions.Normal(x, x, validate_args=True).log_prob(x * 2)

    traced = trace(fn, torch.ones(3))
    assert_replays(traced, fn, torch.ones(4))
    with pytest.raises(sg.RuntimeAssertError):
        traced(-torch.ones(4))


@pytest.mark.parametrize(
    "step",
    [
        lambda size: size * 6364136223846793005 + 1442695040888963407,
        lambda size: size * 2**62 * 4 // 2**62,
        lambda size: -size - (2**63 - 2),
    ],
)
def test_a_size_in_a_tensor_wraps_around_as_in_eager(step):
    def f(x):
        return step(torch.full((), x.shape[0])).item()

    traced = trace(f, torch.ones(6))
    assert [traced(torch.ones(n)) for n in (6, 9)] == [f(torch.ones(n)) for n in (6, 9)]


def test_a_size_in_a_tensor_is_guarded_only_if_it_could_wrap_around():
    def scaled(x, factor):
        return x.new_ones((torch.full((), x.shape[0]) * factor // factor + 1).item())

    plain = trace(lambda x: scaled(x, 1000), torch.ones(6))
    assert sg.produce_guards(plain) == ["2 <= L['x'].size()[0]"]
    assert list(map(str, plain.output_shapes[0])) == ["s0 + 1"]
    near = trace(lambda x: scaled(x, 2**60), torch.ones(6))
    assert [near.check(torch.ones(n)) for n in (7, 8)] == [True, False]


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: torch.equal(input=x, other=x + 1),
        lambda x: torch.allclose(input=x, other=x + 1, atol=2.0),
        lambda x: torch.nn.functional.one_hot(input=x.long(), num_classes=x.shape[0]),
        lambda x: torch._check(cond=x.shape[0] > 2),
    ],
)
def test_intercepted_functions_take_torchs_keywords(fn):
    assert_replays(trace(fn, torch.ones(6)), fn, torch.ones(4))


def test_a_lazy_negation_is_never_taken_for_a_plain_tensor():
    pair = torch.ones(4, dtype=torch.complex64)
    traced = trace(lambda x: x[1:].is_neg(), pair.imag)
    assert traced(pair.imag) is False
    assert not traced.check(pair.conj().imag)
    for fn, x in [
        (lambda x: x.is_neg(), pair.conj().imag),
        (lambda z: z.conj().imag.is_neg(), pair),
    ]:
        with pytest.raises(sg.UnsupportedError, match="lazy negation"):
            trace(fn, x)
