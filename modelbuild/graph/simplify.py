"""Folding constants and fusing nodes with onnxsim, within a limit on the file's growth."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import math
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import onnx
from modelbuild.graph import files, tidy, walk
from modelbuild.graph.branches import fold_branches
from modelbuild.graph.run import Session

MAX_GROWTH = 1_000_000
"""Bytes by which the constants may grow, unless the caller says otherwise."""
ON_REQUEST = (
    "fuse_attention",
    "fuse_gelu",
    "fuse_gqa",
    "fuse_layer_norm",
    "fuse_lp_normalization",
    "fuse_rms_norm",
    "fuse_rope",
)
"""onnxsim's default passes that are off here: they join plain operators into ones that edge tools lack."""


def simplify(
    model: onnx.ModelProto,
    skip: Collection[str] = (),
    max_growth: float = MAX_GROWTH,
    passes: Collection[str] = (),
) -> onnx.ModelProto:
    """A simplified and tidied copy of `model`, made with the default passes less `skip`, plus `passes`.

    A constant that would take the file past `max_growth` is left to be computed.
    """
    model = fold_branches(model)
    allowed = _constant_bytes(model) + max_growth
    skipped = [*skip, *(name for name in ON_REQUEST if name not in passes)]
    extra = [name for name in passes if name not in _core()._list_optimizers()]
    with tempfile.TemporaryDirectory() as folder:
        source = files.save(model, Path(folder))
        # A fold is credited with the constants that it reads. Where other nodes read those too, they
        # stay and the credit was wrong: then only what is small is folded and, failing that, nothing.
        for attempt, largest in enumerate((math.inf, walk.SMALL, 0)):
            target = Path(folder, f"simplified{attempt}.onnx")
            _run(source, target, skipped, extra, max_growth, largest)
            result = files.load(target)
            tidy.tidy(result)
            if _constant_bytes(result) <= allowed:
                break
    # onnxsim leaves a log of its work here.
    result.ClearField("metadata_props")
    result.metadata_props.extend(model.metadata_props)
    return result


def pass_names() -> list[str]:
    """Every pass that can be skipped or asked for."""
    others = _core()._list_other_optimizers()  # first, since it registers onnxsim's own default passes
    return [*_core()._list_optimizers(), *others]


def _constant_bytes(model: onnx.ModelProto) -> int:
    return sum(map(walk.byte_size, walk.tensors(model)))


def _run(
    source: Path, target: Path, skipped: list[str], extra: list[str], growth: float, largest: float
) -> None:
    try:
        _core().simplify_path(
            _folder(growth, largest),
            str(source),
            str(target),
            skip_optimizers=skipped,
            constant_folding=largest > 0,
            tensor_size_threshold=int(min(max(growth, walk.SMALL), files.INLINE_LIMIT)),
            target_opset_version=None,
            rewriter=None,
            mutable_initializer=False,
            overwrite_input_shapes=None,
            unused_output=None,
            extra_optimizers=extra,
        )
    except (RuntimeError, ValueError, IndexError) as error:  # what C++ exceptions arrive as
        raise BuildError(f"onnxsim cannot simplify the model: {' '.join(str(error).split())[:600]}") from None


def _folder(growth: float, largest: float) -> Any:
    """What onnxsim computes constants with. It leaves alone the nodes on which this raises."""

    def run(_: Any, serialized: bytes, inputs: list[bytes]) -> list[bytes]:
        nonlocal growth
        model = onnx.load_from_string(serialized)
        values = [onnx.numpy_helper.to_array(onnx.load_tensor_from_string(data)) for data in inputs]
        feeds = {port.name: value for port, value in zip(model.graph.input, values, strict=True)}
        results = Session(model)(feeds).values()
        grown = sum(result.nbytes for result in results) - sum(value.nbytes for value in values)
        grown -= _constant_bytes(model)
        if grown > growth or any(result.nbytes > largest for result in results):
            raise OverflowError("past the limit on growth")
        growth -= grown
        return [onnx.numpy_helper.from_array(result).SerializeToString() for result in results]

    return type("Folder", (_core().ModelExecutor,), {"Run": run})()


@functools.cache
def _core() -> Any:
    """onnxsim's compiled core alone. `import onnxsim` would also import torch, which takes seconds."""
    name = "onnxsim.onnxsim_cpp2py_export"
    if name not in sys.modules:
        package = importlib.util.find_spec("onnxsim")
        assert package
        spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
