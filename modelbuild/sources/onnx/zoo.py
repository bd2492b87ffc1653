"""The test data of an ONNX Model Zoo archive: test_data_set_N/ folders, or test_data_N.npz files."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np, onnx
from modelbuild.api.port import Port
from modelbuild.api.step import Job, Result
from modelbuild.check.verify import compare, samples
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import interface
from modelbuild.graph.run import RunError, Session


def verified(result: Result, model: onnx.ModelProto, folder: Path, job: Job) -> Result:
    """Check the model against the test data in `folder`, if there is any, and leave that for later steps."""
    found = list(_read(folder, interface.inputs(model), interface.outputs(model)))
    if not found:
        return result
    samples.save(found, job.out)
    try:
        # Other runtimes computed the data. ONNX's own test runner allows them as much.
        check = compare.verify(
            Session(job.out),
            found,
            "against the archive's test data, the model",
            precision="converted",
            given=job.options["tolerance"],
            model=model,
        )
    except RunError as error:
        return replace(result, notes=[f"the archive's test data is left for surgery to meet, since {error}"])
    verification = {"against": "the archive's test data", **check.verification}
    summary = f"{result.summary}, {check.summary}"
    return replace(result, summary=summary, warnings=check.warnings, verification=verification)


def _read(folder: Path, inputs: list[Port], outputs: list[Port]) -> Iterator[Sample]:
    from google.protobuf.message import DecodeError

    for path in _numbered(folder, "test_data_*"):
        try:
            if path.is_dir():
                yield Sample(_tensors(path, "input", inputs), _tensors(path, "output", outputs))
            elif path.suffix == ".npz":
                with np.load(path) as arrays:
                    yield Sample(_in_order(arrays["inputs"], inputs), _in_order(arrays["outputs"], outputs))
        except (DecodeError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
            raise BuildError(
                f"the archive's {path.name} cannot be read as test data for this model: {error}."
            ) from None


def _tensors(folder: Path, role: str, ports: list[Port]) -> dict[str, np.ndarray]:
    """By name where the files have the model's names, else by number."""
    tensors = [onnx.load_tensor(path) for path in _numbered(folder, f"{role}_*.pb")]
    named = {tensor.name: tensor for tensor in tensors}
    if all(port.name in named for port in ports):
        tensors = [named[port.name] for port in ports]
    return _in_order([onnx.numpy_helper.to_array(tensor) for tensor in tensors], ports)


def _in_order(values: Sequence[Any], ports: list[Port]) -> dict[str, np.ndarray]:
    if len(values) != len(ports):
        raise ValueError(f"it has {len(values)} tensors where the model has {len(ports)}")
    return {port.name: np.asarray(value, port.dtype) for port, value in zip(ports, values, strict=True)}


def _numbered(folder: Path, pattern: str) -> list[Path]:
    return sorted(
        folder.glob(pattern), key=lambda path: (list(map(int, re.findall(r"\d+", path.name))), path.name)
    )
