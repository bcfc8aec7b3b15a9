# ruff: noqa: F722, F821
import itertools

import numpy as np
import pytest
from watch_support.frames import python_calls_in_shapeguard

import shapeguard as sg

jaxtyping = pytest.importorskip("jaxtyping")
beartype = pytest.importorskip("beartype").beartype
Float, Int, Shaped, Bool = jaxtyping.Float, jaxtyping.Int, jaxtyping.Shaped, jaxtyping.Bool
A = np.ndarray

SHAPES = [shape for rank in range(4) for shape in itertools.product(range(3), repeat=rank)][:26]


def accepts(fn, *args):
    try:
        fn(*args)
    except (sg.GuardFailure, jaxtyping.TypeCheckError):
        return False
    return True


def ours_and_theirs(x, y, as_result):
    def fn(x, y):
        return y

    fn.__annotations__ = {"x": x, "return" if as_result else "y": y}
    return sg.shapes(fn), jaxtyping.jaxtyped(typechecker=beartype)(fn)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("a b", "b a"),
        ("*batch d", "*batch"),
        ("*#batch", "*#batch"),
        ("*#batch", "*batch"),
        ("*batch", "*#batch 2"),
        ("#a _", "#a a"),
        ("... a", "a+1 _unused"),
        ("rows=a #2", "a*2 ..."),
        ("", "*_ 1"),
    ],
)
@pytest.mark.parametrize("as_result", [False, True])
def test_it_accepts_what_jaxtyping_accepts(x, y, as_result):
    ours, theirs = ours_and_theirs(Float[A, x], Float[A, y], as_result)
    pairs = list(itertools.product(SHAPES, repeat=2))
    verdicts = {pair: accepts(ours, *map(np.zeros, pair)) for pair in pairs}
    accepted = [pair for pair in pairs if verdicts[pair]]
    assert accepted
    for pair in accepted + pairs[::17]:
        assert accepts(theirs, *map(np.zeros, pair)) == verdicts[pair], pair


@pytest.mark.parametrize("kind", [Float, Int, Bool, Shaped, jaxtyping.Float32, jaxtyping.Num])
def test_dtypes_and_classes(kind):
    ours, theirs = ours_and_theirs(kind[A, "n"], object, False)
    values = [np.zeros(2, dtype) for dtype in ("f4", "f8", "i8", "u1", "?", "c8", ">f4")]
    for value in [*values, *values, [0.0], None]:
        assert accepts(ours, value, 0) == accepts(theirs, value, 0), value


def test_unions_containers_and_fields():
    @sg.shapes
    def fn(
        xs: list[Float[A, "n _"]],
        k: int,
        y: Float[A, "n 2"] | Int[A, "n"] | Float[A, "3 n"] | float | None = None,
    ) -> tuple[Float[A, "{k}"], int]:
        return xs[0][:k, 0], k

    xs = [np.zeros((4, 1)), np.zeros((4, 5))]
    for _ in range(2):
        for y in (None, 1.0, np.zeros((4, 2)), np.zeros(4, int), np.zeros((3, 4))):
            assert accepts(fn, xs, 2, y)
        for y in ("text", np.zeros((4, 3)), np.zeros(4)):
            assert not accepts(fn, xs, 2, y)
        assert not accepts(fn, xs, 5)
        assert not accepts(fn, [*xs, np.zeros((3, 1))], 2)


def test_string_annotations_and_attributes():
    class Layer:
        width = 3

        @sg.shapes
        def forward(self: "Layer", x: "Float[A, 'n {self.width}']") -> "Layer":
            return self

    layer = Layer()
    assert layer.forward(np.zeros((2, 3))) is layer
    layer.width = 4
    with pytest.raises(sg.GuardFailure, match=r"expected \{self.width\} = 4 .*, actual 3"):
        layer.forward(np.zeros((2, 3)))


def test_an_annotation_that_cannot_be_read_is_not_skipped():
    def fn(x: "Float[Missing, 'n']"): ...

    with pytest.raises(ValueError, match=r"in the spec of x: .* 'Missing' is not defined"):
        sg.shapes(fn)


def test_it_stays_in_c():
    ours, _ = ours_and_theirs(Float[A, "*b #n"], Float[A, "*b n"], True)
    ours(np.zeros((2, 3)), np.zeros((2, 3)))
    with python_calls_in_shapeguard() as calls:
        for b, n in itertools.product(range(4), repeat=2):
            ours(np.zeros((b, n)), np.zeros((b, n)))
            ours(np.zeros((b, 1)), np.zeros((b, n)))
    assert calls == []
