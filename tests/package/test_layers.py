import ast
import subprocess
import sys
from pathlib import Path

import shapeguard

PACKAGE = Path(shapeguard.__file__).parent
# A module may import, as it loads, only from those before it.
ORDER = [
    "errors",
    "_C",
    "symbols",
    "inputs",
    "containers",
    "marks",
    "failures",
    "checks",
    "spec",
    "graph",
    "ops",
    "adapters",
    "tracer",
    "contracts",
    "watcher",
    "explorer",
    "cache",
    "exporter",
    "verifier",
    "display",
    "testing",
]
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imported_layers(path):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                parts = f"{node.module}.{alias.name}".split(".")
                if parts[0] == "shapeguard":
                    yield parts[1]


def test_imports_run_one_way():
    backwards = [
        (str(path.relative_to(PACKAGE)), layer)
        for path in MODULES
        for layer in imported_layers(path)
        if ORDER.index(layer) > ORDER.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert backwards == []


def test_numpy_work_loads_no_other_library():
    code = """
import sys, numpy as np, shapeguard as sg
[getattr(sg, name) for name in sg.__all__]
assert sg.verify(lambda x: x + 1, (np.ones(3),), dynamic_shapes=("n",))
assert sg.compile(lambda x: x + 1)(np.ones(3)).sum() == 6
assert not {"torch", "sympy", "z3", "pytest"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=PACKAGE.parent)
