"""Calls that bind alike, and that a decorator or a hook tells apart."""

import functools

import numpy as np
import pytest

import shapeguard as sg

X = np.ones(2)
CALLS = [((X,), {}), ((X, 2), {}), ((X,), {"k": 2}), ((), {"x": X}), ((X, 3), {})]


def scale(x, k=2):
    return x * k


@functools.wraps(scale)
def fills_in(*args, **kwargs):
    return scale(*args, **(kwargs if len(args) > 1 else {"k": 5, **kwargs}))


@functools.wraps(scale)
def changes_positionals(*args, **kwargs):
    return scale(*[each * 10 for each in args], **kwargs)


@functools.wraps(scale)
def has_own_default(x, k=7):
    return scale(x, k)


@functools.wraps(scale)
def passes_on(*args, **kwargs):
    return scale(*args, **kwargs)


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("fn", [fills_in, changes_positionals, has_own_default, passes_on])
def test_compile_gives_what_each_spelling_gives(fn, dynamic):
    compiled = sg.compile(fn, dynamic=dynamic)
    for args, kwargs in CALLS * 2:
        np.testing.assert_array_equal(compiled(*args, **kwargs), fn(*args, **kwargs))


def test_a_saved_program_refuses_another_spelling(tmp_path):
    sg.export(fills_in, (X,)).save(tmp_path / "program.sg")
    program = sg.load(tmp_path / "program.sg")
    np.testing.assert_array_equal(program(X), [5, 5])
    with pytest.raises(TypeError, match="'k'"):
        program(X, k=2)


def test_a_decorator_that_only_passes_on_allows_any_spelling():
    traced = sg.minimal_fx_tracer(passes_on)(X)
    assert all(traced.check(*args, **kwargs) for args, kwargs in CALLS[:4])


def test_a_pre_hook_sees_only_positional_arguments():
    torch = pytest.importorskip("torch")
    module = torch.nn.Identity()
    module.register_forward_pre_hook(lambda _, args: tuple(each * 10 for each in args))
    compiled = sg.compile(module)
    assert (compiled(torch.ones(1)).item(), compiled(input=torch.ones(1)).item()) == (10, 1)


def test_super_with_its_two_arguments():
    class Base:
        def step(self, x):
            return x + 1

    class Derived(Base):
        def step(self, x):
            return super(Derived, self).step(x) * 2  # noqa: UP008

        short = lambda self, x: super(Derived, self).step(x)  # noqa: E731, UP008

    for method, expected in ((Derived().step, [4, 4]), (Derived().short, [2, 2])):
        traced = sg.minimal_fx_tracer(method, dynamic=True)(np.ones(3))
        assert traced(np.ones(2)).tolist() == expected
