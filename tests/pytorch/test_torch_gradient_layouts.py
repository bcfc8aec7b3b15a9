"""A traced backward pass gives eager's bits and eager's strides."""

import random

import pytest
import torch
import torch.nn.functional as F
from support.torch_checks import long_strides

import shapeguard as sg


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def assigned(x, y):
    made = x * 2
    made[: len(x), ..., 0:] = y
    return made


def einsum(equation):
    shapes = equation.partition("->")[0].replace(",", " ")
    return lambda *operands: torch.einsum(equation, *operands), shapes


# The axes of each operand, where `1` is an axis that broadcasts.
CASES = {
    "linear": (F.linear, "abk nk n"),
    "linear of a matrix": (F.linear, "ak nk n"),
    "linear of a vector": (F.linear, "k nk n"),
    "linear with four axes": (F.linear, "abck nk n"),
    "linear without a bias": (F.linear, "abk nk"),
    "linear with a whole bias": (F.linear, "ak nk an"),
    "mm": (torch.mm, "ak kn"),
    "addmm": (torch.addmm, "n ak kn"),
    "addmm with scales": (lambda *xs: torch.addmm(*xs, beta=0.3, alpha=0.7), "an ak kn"),
    "bmm": (torch.bmm, "bak bkn"),
    "baddbmm": (torch.baddbmm, "n bak bkn"),
    **{
        f"matmul {shapes}": (torch.matmul, shapes)
        for shapes in ("abk kn", "ak bkn", "bcak bckn", "b1ak ckn", "1ak bkn", "abk k", "k bkn")
    },
    "tensordot": (lambda a, b: torch.tensordot(a, b, ([0, 2], [2, 1])), "abk nka"),
    **{
        equation: einsum(equation)
        for equation in (
            *("ak,kn->an", "ak,kn->na", "bak,bnk->ban", "abk,cnk->bcan", "bcak,bcnk->bcan"),
            *("ab,n->nab", "abk,k->a", "ab,ab->", "abk,kn,nc->cab", "abk->ka"),
        )
    },
    "attention": (attention, "bcak bcnk bcnk"),
    "attention of computed heads": (lambda *xs: attention(*[x * 2 for x in xs]), "bcak bcnk bcnk"),
    "attention without heads": (attention, "bak bnk bnk"),
    "attention with dropout": (
        lambda *xs: F.scaled_dot_product_attention(*xs, dropout_p=0.25),
        "bcak bcnk bcnk",
    ),
    "matmul with itself": (lambda x: x.sin() + x @ x + x.cos(), "bkk"),
    "mm with itself": (lambda x: x.sin() + x @ x + x.cos(), "kk"),
    "einsum with itself": (lambda x: torch.einsum("ab,cb->ca", x, x) + x.cos(), "kk"),
    "attention to itself": (lambda x: attention(x, x, x) + x.cos(), "ak"),
    "max": (torch.max, "abk"),
    "median": (torch.median, "abk"),
    "masked_fill": (lambda x, v: x.masked_fill(x > 0, v.sum()), "abk n"),
    "repeat": (lambda x: x.repeat(3, 2, 1, 3), "abk"),
    "broadcasting": (lambda x, y: x * y + y, "abk b1"),
    "expanding": (lambda x, y: x.expand_as(y) + y, "1bk abk"),
    "adding to rows": (lambda x, y: x + y, "a1k abk"),
    "repeating by a size": (lambda x, y: x.repeat(len(y), 1, 1) + y[0], "bkn a"),
    "slicing": (lambda x, y: x[:, : len(y)] * y[0], "nak c"),
    "slicing past the end": (lambda x: x[:2, 0:40], "bkn"),
    "assigning to all": (assigned, "abk abk"),
    "assigning a number": (lambda x, y: assigned(x, y.sum()), "abk n"),
    "cross entropy of sequences": (lambda x: F.cross_entropy(x, x.argmin(1)) ** 2, "abk"),
    "cross entropy": (lambda x: F.cross_entropy(x, x.argmin(1)), "abkn"),
}
EXAMPLE = {"a": 19, "b": 3, "c": 4, "k": 33, "n": 17, "1": 1}


def laid_out(x, seed):
    """Half of all seeds keep it row-major."""
    rng, order = random.Random(seed), list(range(x.ndim))
    if rng.random() < 0.5:
        rng.shuffle(order)
    return x.permute(order).contiguous().permute([order.index(axis) for axis in range(x.ndim)])


class Step:
    def __init__(self, name, seed, order=1):
        self.function, shapes = CASES[name]
        self.rng = rng = random.Random(f"{name} {seed}")
        self.shapes, self.seed, self.order = shapes.split(), rng.random(), order
        self.tracked = [rng.random() < 0.7 for _ in self.shapes]
        self.tracked[rng.randrange(len(self.shapes))] = True
        self.is_computed = rng.random() < 0.3

    def inputs(self, sizes):
        made = [torch.randn([sizes[axis] for axis in axes]) for axes in self.shapes]
        made = [laid_out(x, self.seed + at) for at, x in enumerate(made)]
        result = self.function(*made)
        weights = laid_out(torch.randn(result.shape), self.seed - 1)
        return [*[x.requires_grad_(on) for x, on in zip(made, self.tracked, strict=True)], weights]

    def __call__(self, *inputs):
        *operands, weights = inputs
        leaves = [x for x in operands if x.requires_grad]
        result = self.function(*[x.sin() if self.is_computed else x for x in operands])
        found = torch.autograd.grad(result, leaves, weights, create_graph=self.order > 1)
        if self.order > 1:
            penalty = sum((each * each).sum() for each in found)
            if penalty.requires_grad:
                found += torch.autograd.grad(penalty, leaves, allow_unused=True)
        return [result, *found, *[torch.rand_like(each) for each in found if each is not None]]


def assert_identical(traced, step, inputs):
    outcomes = []
    for function in (traced, step):
        torch.manual_seed(0)
        outcomes.append(function(*inputs))
    shapes = [(tuple(x.shape), x.stride(), x.requires_grad) for x in inputs]
    for at, (ours, theirs) in enumerate(zip(*outcomes, strict=True)):
        assert (ours is None) == (theirs is None), (at, shapes)
        if theirs is not None:
            assert ours.requires_grad == theirs.requires_grad, (at, shapes)
            assert long_strides(ours) == long_strides(theirs), (at, shapes)
            assert torch.equal(ours, theirs), (at, shapes)


def check(name, seed, order=1):
    """Gives how many calls at a size of 1 the trace served."""
    torch.manual_seed(seed)
    step = Step(name, seed, order)
    example = step.inputs(EXAMPLE)
    for x in example if seed % 2 else ():
        sg.mark_oblivious(x, [axis for axis, size in enumerate(x.shape) if size > 1])
    traced = sg.minimal_fx_tracer(step, dynamic=not seed % 2)(*example)
    assert_identical(traced, step, example)
    served = 0
    for _ in range(4):
        sizes = {axis: step.rng.choice([1, size, size]) for axis, size in EXAMPLE.items()}
        inputs = step.inputs(sizes)
        try:
            assert_identical(traced, step, inputs)
            served += 1
        except (sg.GuardFailure, sg.RuntimeAssertError):
            assert_identical(sg.minimal_fx_tracer(step, dynamic=True)(*inputs), step, inputs)
    return served


@pytest.mark.parametrize("name", CASES)
def test_gradients_have_eagers_bits_and_strides(name):
    served = [check(name, seed) for seed in range(8)]
    assert sum(served)


# Fused attention has none, and the others are known differences.
_LEFT_OUT = (
    "attention",
    "attention of computed heads",
    "attention without heads",
    "abk,kn,nc->cab",
)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in _LEFT_OUT and "itself" not in name]
)
def test_so_do_second_derivatives(name):
    for seed in range(3):
        check(name, seed, order=2)


@pytest.mark.parametrize("name", ["linear", "ak,kn->na", "attention without heads"])
def test_a_backward_pass_under_autocast_narrows_its_products(name):
    step = Step(name, 0)
    function = step.function
    step.function = torch.autocast("cpu", enabled=False)(function)
    narrowed, inputs = torch.autocast("cpu")(step), step.inputs(EXAMPLE)
    traced = sg.minimal_fx_tracer(narrowed, dynamic=True)(*inputs)
    assert_identical(traced, narrowed, inputs)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_compiler_gets_gradients_that_are_close(compiles):
    names = [
        *("linear", "addmm with scales", "matmul b1ak ckn", "matmul ak bkn", "matmul k bkn"),
        *("tensordot", "abk,kn,nc->cab", "abk,k->a", "masked_fill", "expanding"),
    ]
    torch.manual_seed(0)
    steps = [Step(name, 1) for name in names]
    steps.append(heads := Step("attention of computed heads", 1))
    heads.function = lambda *xs: attention(*[x.transpose(0, 1) * 2 for x in xs])
    inputs = [[x.detach().contiguous() for x in step.inputs(EXAMPLE)] for step in steps]
    inputs = [[x.double().requires_grad_() for x in each] for each in inputs]

    def gradients(inputs):
        results = [step.function(*each[:-1]) for step, each in zip(steps, inputs, strict=True)]
        leaves = [x for each in inputs for x in each[:-1]]
        return torch.autograd.grad(sum(each.sin().sum() for each in results), leaves)

    if compiles:
        converted = sg.compile(gradients, backend="aot_eager")
    else:
        converted = sg.export(gradients, (inputs,)).to_torch().module()
    torch.testing.assert_close(tuple(converted(inputs)), gradients(inputs))
