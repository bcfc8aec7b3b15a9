import html

import numpy as np
import pytest

import shapeguard as sg


def notes(text):
    return [line.partition("  # ")[2] for line in text.splitlines()]


def test_each_assignment_gets_its_shape(project):
    project.write(
        "ops.py",
        """
        def helper(x):
            y = x.T
            return y
        @sg.shapes(x="n d", w="d k")
        def fn(x, w):
            n, _ = x.shape
            y = x @ w
            a, b = helper(y), y > 0
            if n > 4:
                y = y[4:]
            else:
                y = y.astype(np.int8)
            for _ in range(2):
                a = a.T
            parts = [x, w]
            return y
        """,
    )
    code, out, err = project.run("show", "ops.py::fn")
    assert (code, err) == (0, "ops.py:6: fn is valid for n, d, k >= 1\n")
    assert out.splitlines()[1] == "def fn(x, w):"
    assert notes(out) == [
        *["", "", ""],
        "float64[n, k]",
        "a: float64[k, n], b: bool[n, k]",
        "",
        "float64[n - 4, k]",
        "",
        "int8[n, k]",
        "",
        "float64[n, k] | float64[k, n]",
        "(float64[n, d], float64[d, k])",
        "",
    ]


def test_a_module_that_never_gets_to_its_end(project):
    pytest.importorskip("torch")
    project.write(
        "model.py",
        """
        import torch
        class Block(torch.nn.Module):
            def __init__(self, d=6):
                super().__init__()
                self.up = torch.nn.Linear(d, 2 * d)
            def forward(self, x: Float[torch.Tensor, "b s d"]):
                h = self.up(x).flatten(0, 1)
                h = self.up(h)
                return h
        """,
    )
    code, out, err = project.run("show", "model.py::Block")
    assert (code, notes(out)) == (0, ["", "float32[b*s, 12]", "", ""])
    assert out.startswith("def forward(")
    assert err.startswith("model.py:9: Block.forward is invalid")


def test_what_cannot_be_shown(project):
    project.write("ops.py", '\ndef plain(x): return x\ndef needy(x: Float[A, "n"], fn): return x')
    for argument, words in {
        "ops.py": "expected FILE::NAME",
        "absent.py::f": "absent.py: no such file",
        "ops.py::plain": "no function plain with a contract or annotations. It has needy",
        "ops.py::needy": "# shapeguard: with fn=...",
    }.items():
        code, out, err = project.run("show", argument)
        assert (code, out, words in err) == (2, "", True), argument


def test_a_result_shows_the_same_in_a_notebook(capsys):
    calls = []

    def fn(x):
        print("traced")
        calls.append(1)
        small = x[x.shape[0] // 2 :] < 1
        return small, "<b>"

    result = sg.verify(fn, (np.ones((4, 3)),), dynamic_shapes=("2*n 3",))
    capsys.readouterr()
    before = list(calls)
    page = result._repr_html_()
    assert "small = x[x.shape[0] // 2 :] < 1  # bool[n, 3]" in html.unescape(page)
    assert "<b>" not in page
    assert (capsys.readouterr().out, calls) == ("", before)
    assert "Shapes" not in sg.verify(np.tanh, (np.ones(2),))._repr_html_()
