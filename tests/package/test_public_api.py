"""What is pinned here must keep working in every later release."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import shapeguard as sg

HERE = Path(__file__).parent


def spelled(name, value):
    """`name(parameters)`, without annotations."""
    signature = inspect.signature(value)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def public_lines():
    for name in sorted(sg.__all__):
        value = getattr(sg, name)
        constructed = not isinstance(value, type) or name in ("Dim", "ShapeEnv", "TensorGuards")
        yield spelled(name, value) if constructed else name
    example = {"args": (np.ones(4),), "dynamic_shapes": ("n",)}
    env = sg.ShapeEnv()
    sg.check(env.create_symbol(4) > 3)
    traced = sg.minimal_fx_tracer(np.sin)(np.ones(2))
    verification = sg.verify(lambda x: x, **example)
    instances = {
        "env": env,
        "guard": env.guards[0],
        "verdict": env.prove(True),
        "tensor_guards": sg.TensorGuards(np.ones(2)),
        "traced": traced,
        "graph": traced.graph,
        "node": traced.graph.nodes[0],
        "compiled": sg.compile(lambda x: x),
        "exported": sg.export(lambda x: x, **example),
        "verification": verification,
        "region": verification.regions[0],
        "cost": sg.cost(np.sin, **example),
        "usage": sg.cost(np.sin, **example).at(n=1),
        "watch": sg.watch(lambda x: x),
    }
    for label, instance in instances.items():
        for name in (name for name in dir(instance) if not name.startswith("_")):
            member = getattr(instance, name)
            yield (
                spelled(f"{label}.{name}", member)
                if inspect.isroutine(member)
                else f"{label}.{name}"
            )


def test_names_and_signatures_are_pinned():
    assert list(public_lines()) == (HERE / "public_api.txt").read_text().splitlines()


@pytest.mark.parametrize("line", [line for line in public_lines() if "." not in line.split("(")[0]])
def test_the_api_page_shows_each_name(line):
    assert f"`{line}`" in (HERE.parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


def test_only_public_names_are_listed():
    assert dir(sg) == sorted(sg.__all__)
    with pytest.raises(AttributeError, match=re.escape("no attribute 'trace'")):
        sg.trace  # noqa: B018
