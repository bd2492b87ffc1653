"""The source `torchscript`."""

import contextlib
import importlib.util
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelbuild.api.description import Description
from modelbuild.api.errors import BuildError, require
from modelbuild.api.options import Download
from modelbuild.api.port import Port
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Job, Result, Step
from modelbuild.graph import file_kinds
from modelbuild.graph.files import not_a_model
from modelbuild.sources.export import Export
from modelbuild.sources.torch import arguments, export

KEY = ("source", "torchscript")


class TorchscriptSource(Download, Source):
    """A file from torch.jit.save. A traced one knows its inputs; a scripted one needs `export.inputs`."""

    shorthand = "url"
    exports = True

    def step(self, context: SourceContext) -> Step:
        section = Export.model_validate(context.export or {})
        if section.exporter == "dynamo":
            raise BuildError("the dynamo exporter cannot read TorchScript.", ("export", "exporter"))
        options = section.model_dump(mode="json") | {"exporter": "torchscript"}
        return replace(export.step(options, {"model": self.input(KEY)}), function=run)


def run(job: Job) -> Result:
    job.progress("importing torch")
    module = _load(path := job.inputs["model"])
    ports = [] if job.options["inputs"] else _inputs(module, path)
    if unknown := [port.name for port in ports if port.shape is None]:
        example = f"{{{unknown[0]}: {{shape: [...]}}}}"
        raise BuildError(f"{path.name} does not record its inputs. Add `export: {{inputs: {example}}}`.", KEY)
    inputs = job.options["inputs"] or {
        port.name: {"shape": port.shape, "dtype": port.dtype} for port in ports
    }
    return export.run(replace(job, options={**job.options, "inputs": inputs}), lambda *_: module)


def describe(path: Path) -> Description:
    """The outputs are known only once it runs."""
    return Description("torchscript", _inputs(_load(path), path), [])


def _load(path: Path) -> Any:
    require("torch", "torch")
    import torch

    if file_kinds.identify(path) != file_kinds.TORCHSCRIPT:
        raise BuildError(str(not_a_model(path, file_kinds.TORCHSCRIPT.name)), KEY)
    try:
        module = torch.jit.load(path, map_location="cpu")
    except RuntimeError as error:
        if "torchvision::" not in str(error) or "torchvision" in sys.modules:
            cause = " ".join(str(error).split())[:300]
            raise BuildError(f"torch cannot load {path.name}: {cause}", KEY) from None
        if importlib.util.find_spec("torchvision") is None:
            raise BuildError(f"{path.name} has operators of torchvision. Install that.", KEY) from None
        importlib.import_module("torchvision")
        return _load(path)
    if not hasattr(module, "forward"):
        raise BuildError(f"{path.name} has no method `forward`. Trace the one to export, and save that.", KEY)
    return module.eval()


def _inputs(module: Any, path: Path) -> list[Port]:
    """torch.jit.trace records the types and shapes of its example, since version 2."""
    import torch

    names = arguments.parameters(module)
    with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        graph = torch.jit.load(path, map_location="cpu", _restore_shapes=True).graph
        types = [value.type() for value in graph.inputs()][1:]
        if all(isinstance(kind, torch.TensorType) and kind.sizes() is not None for kind in types):
            dtypes = (str(kind.dtype()).removeprefix("torch.") for kind in types)
            return list(map(Port, names, dtypes, (kind.sizes() for kind in types)))
    return [Port(name, "float32", None) for name in names]
