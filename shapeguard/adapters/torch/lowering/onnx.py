"""Writes an ONNX model with torch's exporter.

ONNX has no assert, and the exporter drops torch's. So each result is first gathered with an index
that is out of bounds unless all the asserts held, which a runtime has to report.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.fx
from torch.fx.node import Argument

from shapeguard.adapters.torch.lowering import private
from shapeguard.adapters.torch.lowering.exporting import Conversion
from shapeguard.adapters.torch.lowering.onnx_arithmetic import Arithmetic
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.private import assert_scalar
from shapeguard.errors import UnsupportedError


def _gate_results(module: torch.fx.GraphModule) -> None:
    graph = module.graph
    asserts = [x for x in graph.nodes if x.target in (assert_scalar, *private.TENSOR_ASSERTS)]
    if not asserts:
        return
    output = graph.output_node()
    fake_mode = private.fake_mode_of([node.meta.get("val") for node in graph.nodes])

    def call(target: Callable[..., object], *args: Argument, **kwargs: Argument) -> torch.fx.Node:
        node = graph.call_function(target, args, kwargs)
        node.meta["val"] = target(*torch.fx.map_arg(args, lambda x: x.meta["val"]), **kwargs)
        return node

    def gated(result: torch.fx.Node) -> torch.fx.Node:
        if not isinstance(value := result.meta["val"], torch.Tensor):
            return result
        index = call(aten._to_copy.default, failures, device=value.device)
        picked = call(aten.index_select.default, call(aten.unsqueeze.default, result, 0), 0, index)
        return call(aten.squeeze.dim, picked, 0)

    with graph.inserting_before(output), fake_mode:
        failures = call(aten.zeros.default, [1], dtype=torch.int64)
        for node in asserts:
            holds = node.args[0]
            if node.target is assert_scalar:
                holds = call(aten.full.default, [1], holds, dtype=torch.bool)
            fails = call(aten.logical_not.default, call(aten.reshape.default, holds, [1]))
            failures = call(
                aten.add.Tensor, failures, call(aten._to_copy.default, fails, dtype=torch.int64)
            )
        output.args = torch.fx.map_arg(output.args, gated)
    module.recompile()


def write_onnx(conversion: Conversion, path: str | os.PathLike[str]) -> None:
    if importlib.util.find_spec("onnxscript") is None:
        raise ImportError("to_onnx needs onnx and onnxscript, which the extra `onnx` installs")
    program = conversion.exported(counts_axes=True)
    signature = program.graph_signature
    if changed := [
        *signature.buffers_to_mutate.values(),
        *signature.user_inputs_to_mutate.values(),
        *signature.parameters_to_mutate.values(),
    ]:
        raise UnsupportedError(f"an ONNX model holds no state, and this one changes {changed[0]}")
    for module in program.graph_module.modules():
        _gate_results(module)
    for spec, result in zip(
        signature.output_specs, program.graph.output_node().args[0], strict=True
    ):
        if isinstance(result, torch.fx.Node):
            spec.arg.name = result.name
    try:
        with private.exporting(), torch.no_grad():
            model: Any = torch.onnx.export(
                program,
                dynamo=True,
                verbose=False,
                custom_translation_table=private.onnx_translations() | Arithmetic().translations(),
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UnsupportedError(
            f"torch's ONNX exporter cannot take this program: {reason}"
        ) from error
    names = {
        each.shape[axis].value: name
        for each, axes in zip(model.model.graph.inputs, conversion.axis_names(), strict=True)
        for axis, name in axes.items()
        if not isinstance(each.shape[axis], int)
    }
    private.rename_onnx_axes(model, names)
    model.save(path)
