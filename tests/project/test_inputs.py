"""What `check` builds from a contract, and which failures it holds against the function."""

import pytest


def test_ranks_unions_optionals_and_containers(project):
    project.write(
        "ops.py",
        """
        from collections.abc import Iterator
        from dataclasses import dataclass
        def affine(x: Float[A, "*b d"], w: Float[A, "d k"]) -> Float[A, "*b k"]:
            return (w.T @ x.T).T
        # shapeguard: ranks 0, 1
        def low(x: Float[A, "*b d"], w: Float[A, "d k"]) -> Float[A, "*b k"]:
            return (w.T @ x.T).T
        def loss(a: Float[A, "... d"], b: Float[A, "... d"]) -> Float[A, "..."]:
            return (a - b).sum(-1)
        @sg.shapes
        def twice(x: Float[A, "..."]) -> Float[A, "..."]:
            return x * 2
        def union(x: Float[A, "n 2"] | Float[A, "n"]):
            return x[:, 0]
        def absent(x: Float[A, "n"], y: Float[A, "n"] | None = None) -> Float[A, "n"]:
            return x[1:] if y is None else x + y
        def one_of(x: Float[A, "n"] | None, y: Float[A, "n"] = None):
            if x is not None and y is not None:
                raise ValueError("not both")
        def stacked(xs: list[Int[A, "n"]], *more: Bool[A, "n"]) -> Int[A, "_ n"]:
            return np.stack([*xs, *more])
        @dataclass
        class Gaussian:
            mean: Float[A, "d"]
            cov: Float[A, "d d"]
        def whiten(g: Gaussian, x: Float[A, "d"]) -> Float[A, "d"]:
            return np.linalg.cholesky(g.cov) @ (x - g.mean)
        def rows(x: Float[A, "n d"]) -> Iterator[Float[A, "n"]]:
            yield x[0]
        """,
    )
    found = project.check()
    invalid = {name for name, each in found.items() if each["status"] != "valid"}
    assert (len(found), invalid) == (10, {"affine", "union", "absent", "rows"})
    assert {found[name]["status"] for name in invalid} == {"invalid"}
    assert (
        "With 2 axes in *b\n  If that is intended, add above it: # shapeguard: ranks 1"
        in found["affine"]["message"]
    )
    assert "With y=None" in found["absent"]["message"]


def test_contracts_in_our_own_language(project):
    project.write(
        "ops.py",
        """
        @sg.shapes(x="b 8*h", returns="b 8 h", where=["b >= 5", "h % 3 == 0"])
        def heads(x):
            return x.reshape(len(x), 8, -1)
        @sg.shapes(table="v d", batch={"ids": "b n"}, returns="b n d")
        def lookup(table, batch):
            return table[batch["ids"]]
        @sg.shapes(x="... n", k="k", returns="... k")
        def first(x, k):
            return x[..., :k]
        """,
    )
    found = project.check()
    assert [each["status"] for each in found.values()] == ["valid", "valid", "invalid"]
    assert found["first"]["precondition"] in ("n >= k", "k <= n")


def test_parameters_with_no_shape(project):
    project.write(
        "ops.py",
        """
        def top(x: Float[A, "n"], k: int) -> Float[A, "{k}"]:
            return x[:k]
        def halves(width: int) -> Float[A, "width"]:
            return np.ones(2 * (width // 2))
        def scale(x: Float[A, "n"], by: float, flip: bool, axis: int) -> Float[A, ""]:
            return x.sum(axis) * by
        def split(x: Float[A, "n"], parts: int):
            return x.reshape(parts, -1)
        # shapeguard: with parts=3
        # shapeguard: where n % 3 == 0
        def mended(x: Float[A, "n"], parts: int):
            return x.reshape(parts, -1)
        def apply(x: Float[A, "n"], fn):
            return fn(x)
        def binary(x: Float[A, "n"]):
            assert set(x.tolist()) <= {0.0, 1.0}
        def select(x: Float[A, "n"], keep: Bool[A, "n"]) -> Float[A, "n"]:
            return x[keep]
        def misspelt(x: Float[A, "n"]):
            return x.reshpe(-1)
        class Affine:
            def __init__(self, w: Float[A, "d k"]):
                self.w = w
            def fits(self, x: Float[A, "n d"]) -> Float[A, "n k"]:
                return x @ self.w
            def unsure(self, x: Float[A, "n k"]):
                return x @ self.w
        def outer():
            def inner(x: Float[A, "n"]):
                return x
        def stub(x: Float[A, "n"]) -> Float[A, "n"]: ...
        """,
    )
    found = project.check("--timeout", "3")
    assert {name: each["status"] for name, each in found.items()} == {
        "top": "invalid",
        "halves": "invalid",
        "scale": "valid",
        "split": "skipped",
        "mended": "valid",
        "apply": "skipped",
        "binary": "skipped",
        "Affine.__init__": "valid",
        "Affine.fits": "valid",
        "Affine.unsure": "skipped",
        "select": "invalid",
        "misspelt": "invalid",
        "outer.<locals>.inner": "skipped",
    }
    assert found["top"]["counterexample"] == {"n": 1, "k": 2}
    assert found["halves"]["precondition"] == "width % 2 == 0"
    assert found["split"]["message"].endswith("Add above split: # shapeguard: with parts=...")
    assert found["apply"]["message"].endswith("Add above apply: # shapeguard: with fn=...")


def test_modules(project):
    pytest.importorskip("torch")
    pytest.importorskip("beartype")
    project.write(
        "models.py",
        """
        from typing import TYPE_CHECKING
        import torch
        from torch import nn
        from beartype import beartype
        from jaxtyping import jaxtyped
        if TYPE_CHECKING:
            from torch import Tensor as Late
        T = torch.Tensor
        class Heads(nn.Module):
            def __init__(self, d_model: int, heads: int = 6):
                super().__init__()
                self.heads, self.norm = heads, nn.BatchNorm1d(d_model)
            def forward(self, x: "Float[Late, 'b d_model']") -> Float[T, "b heads _"]:
                return self.norm(x).view(len(x), self.heads, -1)
        class Square(nn.Module):
            def __init__(self, d_in, d_out):
                super().__init__()
                self.w = nn.Parameter(torch.randn(d_in, d_in))
            @jaxtyped(typechecker=beartype)
            def forward(self, x: Float[T, "b d_in"]) -> Float[T, "b d_out"]:
                return x @ self.w
        class Huge(nn.Module):
            def __init__(self, vocab=10**7, width=10**6):
                super().__init__()
                self.words, self.places = nn.Embedding(vocab, width), nn.Embedding(16, width)
            def forward(self, ids: Int[T, "b s"]) -> Float[T, "b s width"]:
                return self.words(ids) + self.places(torch.arange(ids.shape[1]))
        class Dense(nn.Module):
            def __init__(self, size=12):
                super().__init__()
                self.rates = torch.linspace(0, 1, 3).tolist()
                self.proj = nn.Linear(size, 4)
            def forward(self, x: Float[T, "b d"]) -> Float[T, "b 4"]:
                return self.proj(x)
            def one_row(self, x: Float[T, "b d"]):
                return self.proj(x).view(4)
            @sg.shapes(self={"proj": {"weight": "m n"}}, x="b n", returns="b m")
            def declared(self, x):
                return self.proj(x)
        class Gray(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.places = nn.Conv1d(1, 8, 1), nn.Parameter(torch.ones(32))
            def forward(self, x: Float[T, "b c n"]) -> Float[T, "b 8 n"]:
                return self.conv(x)
            def unsliced(self, x: Float[T, "b seq"]) -> Float[T, "b seq"]:
                return x + self.places
        class Configured(nn.Module):
            def __init__(self, config):
                super().__init__()
            def forward(self, x: Float[T, "n"]):
                return x
        # shapeguard: with config={"width": 4}
        class Mended(Configured):
            def forward(self, x: Float[T, "n"]):
                return x
        """,
    )
    found = project.check()
    assert {name: (each["status"], each["precondition"]) for name, each in found.items()} == {
        "Heads.forward": ("valid", "True"),
        "Square.forward": ("invalid", "False"),
        "Huge.forward": ("invalid", "s <= 16"),
        "Dense.forward": ("valid", "True"),
        "Dense.one_row": ("invalid", "b == 1"),
        "Dense.declared": ("valid", "True"),
        "Gray.forward": ("valid", "True"),
        "Gray.unsliced": ("invalid", "seq == 32"),
        "Configured.forward": ("skipped", None),
        "Mended.forward": ("valid", "True"),
    }
    assert (
        "expected d_out = 40 (from the instance), actual 24" in found["Square.forward"]["message"]
    )
    assert (
        "Add above Configured: # shapeguard: with config=..."
        in found["Configured.forward"]["message"]
    )
