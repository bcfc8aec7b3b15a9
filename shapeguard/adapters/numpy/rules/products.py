"""Products of vectors, matrices and tensors."""

from collections import Counter
from string import ascii_letters
from typing import Any

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Arrays, Raw, is_sequence, refuse_unless
from shapeguard.adapters.numpy.rules.axes import at_least, axes_of, spliced
from shapeguard.adapters.numpy.rules.ufuncs import generalised
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.broadcasting import broadcast_shapes, broadcast_size
from shapeguard.ops.rearranging import matmul_shape, reduced
from shapeguard.ops.sizes import ShapeMismatch, axis_index, equal_size

_SUMMED = "the sizes that a product sums over must be equal"


def _contracted(a: Shape, b: Shape, a_axes: Any, b_axes: Any) -> Shape:
    left, right = axes_of(a_axes, len(a)), axes_of(b_axes, len(b))
    if len(left) != len(right):
        raise ShapeMismatch(_SUMMED)
    for i, j in zip(left, right, strict=True):
        equal_size(a[i], b[j], _SUMMED)
    return reduced(a, left, False) + reduced(b, right, False)


def _dot_shape(a: Shape, b: Shape) -> Shape:
    return _contracted(a, b, -1, -min(len(b), 2)) if a and b else a + b


@rule("dot .dot")
def _dot(a: Array, b: Array, out: Array | None = None) -> Shape:
    return _dot_shape(a.shape, b.shape)


@rule("inner")
def _inner(a: Array, b: Array, /) -> Shape:
    return _contracted(a.shape, b.shape, -1, -1) if a.ndim and b.ndim else a.shape + b.shape


@rule("vdot")
def _vdot(a: Array, b: Array, /) -> Shape:
    equal_size(a.size, b.size, _SUMMED)
    return ()


@rule("linalg.vecdot")
def _vecdot(x1: Array, x2: Array, /, *, axis: Any = -1) -> Any:
    return generalised("(n),(n)->()", x1, x2, axis=axis)


@rule("outer linalg.outer")
def _outer(a: Array, b: Array, out: Array | None = None) -> Shape:
    return a.size, b.size


@rule("linalg.matmul")
def _matmul(x1: Array, x2: Array, /) -> Shape:
    return matmul_shape(x1.shape, x2.shape)


@rule("tensordot linalg.tensordot")
def _tensordot(a: Array, b: Array, axes: Any = 2) -> Shape:
    pair = axes if is_sequence(axes) else (range(-axes, 0), range(axes))
    return _contracted(a.shape, b.shape, *pair)


@rule("linalg.multi_dot")
def _multi_dot(arrays: Arrays, *, out: Array | None = None) -> Shape:
    shape: Shape = ()
    for each in arrays:
        shape = _dot_shape(shape, each.shape)
    return shape


@rule("kron")
def _kron(a: Array, b: Array) -> Shape:
    pairs = zip(at_least(a.shape, b.ndim), at_least(b.shape, a.ndim), strict=True)
    return tuple(m * n for m, n in pairs)


def _three(tiny: Any) -> Any:
    return tiny.repeat(3, -1)


@rule("cross linalg.cross", tiny={"a": _three, "b": _three, "axis": -1})
def _cross(a: Array, b: Array, *, axis: Any = -1) -> Shape:
    loops = []
    for each in (a, b):
        position = axis_index(-1 if axis is None else axis, each.ndim)
        length = each.shape[position]
        # NumPy takes length 2 too, so it must not be counted among the lengths that fail.
        refuse_unless(_C.hint(length) in (None, 3) or bool(length != 2), "vectors of length 2")
        equal_size(length, 3, "a cross product needs vectors of length 3")
        loops.append(spliced(each.shape, position))
    loop = broadcast_shapes(*loops)
    position = axis_index(-1 if axis is None else axis, len(loop) + 1)
    return (*loop[:position], 3, *loop[position:])


def _subscripts(arguments: tuple[Any, ...]) -> tuple[str, list[Any]]:
    """Either form of the call, as a string and the operands."""
    if type(arguments[0]) is str:
        return arguments[0].replace(" ", ""), list(arguments[1:])
    letters = sorted(ascii_letters)

    def spelled(labels: Any) -> str:
        return "".join("..." if each is Ellipsis else letters[each] for each in labels)

    text = ",".join(map(spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{text}->{spelled(arguments[-1])}", list(arguments[:-1:2])
    return text, list(arguments[::2])


def _labelled(term: str, shape: Shape) -> tuple[dict[str, Size], Shape]:
    """The size of each label, and the sizes that the ellipsis covers."""
    before, dots, after = term.partition("...")
    end = len(shape) - len(after)
    if end < len(before) or (end > len(before) and not dots):
        raise ShapeMismatch("subscripts must match the rank of their operand")
    sizes: dict[str, Size] = {}
    for label, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
        sizes[label] = equal_size(sizes.get(label, size), size, "a diagonal needs equal sizes")
    return sizes, shape[len(before) : end]


@rule("einsum", view=True)
def _einsum(
    *arguments: Raw,
    out: Array | None = None,
    dtype: Any = None,
    order: Any = None,
    casting: Any = None,
    optimize: Any = False,
) -> Shape:
    text, values = _subscripts(arguments)
    inputs, arrow, output = text.partition("->")
    terms = inputs.split(",")
    if len(terms) != len(values):
        raise ShapeMismatch("each operand needs its subscripts")
    refuse_unless(not any(map(is_sequence, values)), "a list as an operand")
    sizes: dict[str, Size] = {}
    batch: Shape = ()
    for term, value in zip(terms, values, strict=True):
        own, covered = _labelled(term, operands.array(value).shape)
        batch = broadcast_shapes(batch, covered)
        sizes.update({label: broadcast_size(sizes.get(label, 1), n) for label, n in own.items()})
    if not arrow:
        counts = Counter(inputs)
        output = "..." + "".join(sorted(label for label in sizes if counts[label] == 1))
    before, _, after = output.partition("...")
    if not sizes.keys() >= set(before + after):
        raise ShapeMismatch("an output subscript is in no operand")
    return (*(sizes[label] for label in before), *batch, *(sizes[label] for label in after))
