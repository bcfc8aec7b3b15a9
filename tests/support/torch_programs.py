"""Random PyTorch programs: each is traced at one shape, and must replay as eager does at others."""

import random
import re
import warnings
from collections import Counter

import torch
from support.torch_checks import FAILED_CHECKS, long_strides

import shapeguard as sg

MARKS = ("dynamic", "unbacked", "oblivious", "duck", "export")

# `{a}` and `{b}` are tensors, `{i}` and `{j}` axes of `{a}`, `{n}` a size and `{k}` a small int.
EXPRESSIONS = """
    {a} + {b} | {a} * {b} | {a} - {n} | {a} * ({n} / 2) | torch.where({a} > 0, {a}, {b})
    {a}.abs() | {a}.clone() | {a}.detach() | {a}.double().float() | {a}.clamp(max={n})
    {a}.transpose({i}, {j}) | {a}.unsqueeze({i}) | {a}.squeeze() | {a}.squeeze({i}) | {a}.flip({i})
    {a}.reshape(-1) | {a}.view(-1) | {a}.reshape({n}, -1) | {a}.flatten({i}) | {a}.contiguous()
    {a}.reshape({a}.shape[::-1]) | {a}.unflatten({i}, (-1, 2)) | {a}.movedim({i}, {j})
    {a}[{k}:] | {a}[:{n}] | {a}[-{n}:] | {a}[..., ::2] | {a}[{k}] | {a}[..., {n} - 1] | {a}[{n}:{k}]
    {a}[None].expand({n}, *{a}.shape) | {a}.expand_as({b}) | {a}.narrow({i}, {k}, {n})
    {a}.diagonal({k}) | {a}.unfold({i}, 2, 1) | {a}.roll({n}, {i}) | {a}.tril({k})
    {a}.sum({i}) | {a}.sum({i}, keepdim=True) | {a}.amax({i}) | {a}.cumsum({i}) | {a}.sum()
    {a}.sort({i}, stable=True)[0] | {a}.topk({n}, {i})[0] | {a}.max({i})[0] | {a}.diff(dim={i})
    torch.cat([{a}, {b}], {i}) | torch.cat([{a}, {a}], {i}) | torch.stack([{a}, {b}], {i})
    {a}.chunk(3, {i})[-1] | {a}.split(2, {i})[-1] | {a}.tensor_split(3, {i})[1] | {a}.unbind({i})[0]
    {a}.repeat_interleave(2, {i}) | {a}.tile(2) | F.pad({a}, ({k}, {n}))
    {a} @ {b} | {a} @ {a}.mT | torch.einsum("...i,...i->...", {a}, {b}) | F.linear({a}, {b})
    F.max_pool1d({a}, 2, ceil_mode=True) | F.conv1d({a}[None], {b}[None], padding=1)
    F.interpolate({a}[None], scale_factor=1.5) | F.dropout({a}, 0.5) | torch.rand_like({a}).round()
    torch.einsum("i...,j...->...ji", {a}, {b}) | torch.tensordot({a}, {a}, ([{i}], [{i}]))
    {a}.take_along_dim({a}.argsort(dim={i}, stable=True), {i}) | {a}.ravel() | {a}.sum_to_size(1)
    {a}[{a} > 0] | {a}[{b} > 0] | {a}.nonzero().float() | {a}.detach().unique()
    {a}[: ({b} > 0).sum().item()] | {a}.new_ones(({a} > 1).sum().item()) | {a} * {b}.sum().item()
    {a}[torch.arange({n})] | {a}.index_select({i}, torch.arange({n}) // 2)
    torch.arange({n}).float() | torch.ones({n}, {k}) | torch.tensor([{n}, {k}]).float()
    {a} if {n} > {k} else {b} | {a} if {n} % 2 else -{a} | {a} if {a}.is_contiguous() else -{a}
    {a} if {a}.shape == {b}.shape else {b} | {a} if {a}.numel() else {b} | {a} * {a}.stride({i})
"""
STATEMENTS = """
    {a}.add_(1) | {a}.mul_({b}.clone()) | {a}[{k}:] = {n} | {a}[{a} < 0] = 7 | {a}[..., :{n}] *= 2
    {a}.copy_({b}.clone()) | {a}[:{n}] = {b}.clone() | {a}.relu_()
    {a}.transpose_({i}, {j}) | torch._check({n} > {k})
"""
SIZES = """
    {a}.shape[{i}] | len({a}) | {a}.size({i}) // 2 | {a}.shape[{i}] % 3 | {a}.shape[{i}] + {k}
    min({a}.shape[{i}], 3) | -({a}.shape[{i}] // -2) | {a}.numel() // 4 | 2
"""


def _choices(table):
    return [each.strip() for line in table.strip().splitlines() for each in line.split(" | ")]


def _fill(template, rng, values):
    def operands():
        name = rng.choice(list(values)[-4:])
        i, j = (rng.randrange(max(values[name].ndim, 1)) for _ in range(2))
        return {"a": name, "i": i, "j": j, "k": rng.randint(-1, 3)}

    size = rng.choice(_choices(SIZES)).format(**operands())
    return template.format(**operands(), b=rng.choice(list(values)), n=f"({size})")


def _define(lines, result):
    namespace = {"torch": torch, "F": torch.nn.functional}
    exec("\n    ".join(["def program(x, y):", *lines, f"return {result}"]), namespace)
    return namespace["program"]


class Program:
    """Small whole numbers keep every sum exact, so results are compared for equality."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.mark = MARKS[seed % len(MARKS)]
        self.axes = [rng.choices("abc", k=rng.randint(1, 3)) for _ in range(2)]
        self.transposed = rng.random() < 0.25
        self.differentiates = rng.random() < 0.4
        self.example = {axis: rng.choice([1, 2, 3, 4, 4, 5, 6, 6]) for axis in "abc"}
        self.lines = []
        if self.differentiates:
            self.lines = ["leaf = x.clone().requires_grad_()", "x = leaf.clone()"]
        self._grow(rng.randint(2, 7))
        self.function = _define(self.lines, self.result)

    def _grow(self, length):
        names = ["x", "y"]
        self.result = "x, y"
        values = dict(zip(names, self.inputs(self.example), strict=True))
        for _ in range(length * 3):
            is_statement = self.rng.random() < 0.3
            template = self.rng.choice(_choices(STATEMENTS if is_statement else EXPRESSIONS))
            line = _fill(template, self.rng, values)
            new = [] if is_statement else [f"v{len(names)}"]
            found = self._attempt(" = ".join([*new, line]), ", ".join(names + new))
            if found is not None:
                names += new
                values = dict(zip(names, found, strict=True))
            if len(self.lines) >= length:
                break
        if self.differentiates:
            loss = " + ".join(f"{name}.square().sum()" for name in names)
            self._attempt(f"(slope,) = torch.autograd.grad({loss}, leaf)", f"{self.result}, slope")

    def _attempt(self, line, result):
        """Keep the line if the program still runs at the example, and stays small."""
        try:
            found = _define([*self.lines, line], result)(*self.inputs(self.example))
        except (RuntimeError, IndexError, ValueError, TypeError):
            return None
        if any(each.numel() > 2000 or each.ndim > 5 for each in found):
            return None
        self.lines.append(line)
        self.result = result
        return found

    def inputs(self, sizes):
        torch.default_generator.manual_seed(sum(sizes.values()))
        x, y = (torch.randint(-2, 4, [sizes[a] for a in axes]).float() for axes in self.axes)
        return x.transpose(0, -1).contiguous().transpose(0, -1) if self.transposed else x, y

    def trace(self):
        inputs = self.inputs(self.example)
        if self.mark == "export":
            specs = [" ".join(axes) for axes in self.axes]
            where = [f"{axis} >= 0" for axis in sorted({*self.axes[0], *self.axes[1]})]
            options = {"where": where, "allow_complex_guards_as_runtime_asserts": True}
            return sg.export(self.function, inputs, dynamic_shapes=specs, **options)
        for x, axes in zip(inputs, self.axes, strict=True):
            for axis, name in enumerate(axes):
                if self.mark == "unbacked":
                    sg.mark_unbacked(x, axis, shape_id=name)
                elif self.mark != "duck":
                    (sg.mark_oblivious if self.mark == "oblivious" else sg.maybe_mark_dynamic)(
                        x, axis
                    )
        return sg.minimal_fx_tracer(self.function, dynamic=self.mark == "duck")(*inputs)

    def outcome(self, function, sizes):
        inputs = self.inputs(sizes)
        try:
            return [each.detach() for each in function(*inputs)], inputs
        except Exception as error:
            return error

    def __str__(self):
        head = f"# {self.mark}, axes {self.axes}, at {self.example}, transposed={self.transposed}"
        return "\n".join([head, *self.lines, f"return {self.result}"])


# Known differences in a gradient: a write to a slice that is whole at some sizes, and a write to a
# transposed tensor of which there is a narrowed view.
_STRIDES_MAY_DIFFER = re.compile(
    r":\(.*\)\] \*?= |transposed=True(?s:.*)x\.narrow(?s:.*)\nx\.\w+_\("
)


def _verdict(program, traced, sizes):
    expected, actual = program.outcome(program.function, sizes), program.outcome(traced, sizes)
    if isinstance(expected, Exception):
        assert isinstance(actual, Exception), f"eager raises {expected!r}, but the replay returns"
        assert isinstance(actual, (*FAILED_CHECKS, type(expected), RuntimeError)), repr(actual)
        return "both raise"
    if isinstance(actual, FAILED_CHECKS):
        return "call refused"
    if isinstance(actual, Exception):
        raise actual
    torch.testing.assert_close(actual, expected, equal_nan=True, rtol=0, atol=0)
    strides = [[*map(long_strides, each[0])] for each in (actual, expected)]
    is_excused = program.differentiates and _STRIDES_MAY_DIFFER.search(str(program))
    assert strides[0][: -1 if is_excused else None] == strides[1][: -1 if is_excused else None]
    return "equal"


def check_program(seed):
    """Counts the outcomes of its calls. Raises if one is wrong."""
    with warnings.catch_warnings(action="ignore"):
        program = Program(seed)
        sizes = program.example
        try:
            try:
                traced = program.trace()
            except sg.ShapeGuardError:
                return Counter({"trace refused": 1})
            except RuntimeError:
                # For an unbacked size, these two assume what the example itself may contradict.
                if program.mark == "unbacked" and re.search("chunk|squeeze", str(program)):
                    return Counter({"trace refused": 1})
                raise
            counts = Counter({"traced": 1})
            for _ in range(8):
                counts[_verdict(program, traced, sizes)] += 1
                sizes = {
                    a: program.rng.choice([0, 1, 2, 3, 4, 5, 7, 8, n, n])
                    for a, n in program.example.items()
                }
        except Exception as error:
            error.add_note(f"seed {seed}, called at {sizes}:\n{program}")
            raise
    return counts
