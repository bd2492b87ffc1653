"""The source `openvino`."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any

from pydantic import Field

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.options import Location, Many
from modelbuild.api.source import Source, SourceContext
from modelbuild.api.step import Job, Result, Step
from modelbuild.check.verify.compare import Precision
from modelbuild.edit.preprocess.inputs import WANTED, CheckInputs
from modelbuild.graph import file_kinds, shapes
from modelbuild.sources import converted
from modelbuild.targets.openvino import ir
from modelbuild.targets.openvino.model import IrModel

KEY = ("source", "openvino")
OLDEST_VERSION = 10


class OpenvinoSource(Source):
    """An IR of version 10 or 11. Its translation to ONNX is checked against OpenVINO's own run of it."""

    model: Location
    """The .xml file."""
    weights: Location | None = None
    """The .bin file. By default the one beside `model`."""
    outputs: Many[str] = Field(default_factory=list)
    """The tensors or layers at which to end the network. By default its own outputs."""

    shorthand = "model"

    def step(self, context: SourceContext) -> Step:
        inputs = {"model": self.model.input(KEY)}
        options = self.plain("outputs") | WANTED
        if self.weights:
            inputs["weights"] = self.weights.input((*KEY, "weights"))
        elif self.model.member:
            member = {"member": _beside(self.model.member)}
            inputs["weights"] = self.model.model_copy(update=member).input(KEY)
        else:
            options["beside"] = _beside(self.model.url)
        return Step("source", run, KEY, options, inputs, tools=(*converted.TOOLS, "numpy", "openvino"))


def _beside(address: str) -> str:
    path, mark, query = address.partition("?")
    return f"{posixpath.splitext(path)[0]}.bin{mark}{query}"


def run(job: Job) -> Result:
    from modelbuild.sources.openvino import translate

    original, version = _opened(job)
    network = original.network
    # Before version 11 an application knew a port by its layer's name, and a blob's still does.
    name = translate.layer_name if version == OLDEST_VERSION else translate.tensor_name
    inputs = [name(node.output(0)) for node in network.get_parameters()]
    outputs = job.options["outputs"] or [name(node.input_value(0)) for node in network.get_results()]
    for port, given in zip((*network.inputs, *network.outputs), (*inputs, *outputs), strict=True):
        port.tensor.set_names({given})
    model = translate.to_onnx(network, inputs, outputs)
    if problem := shapes.problem(model):
        raise BuildError(f"the IR's translation to ONNX is not valid: {problem[:600]}")
    ports = list(map(translate.port, inputs, network.inputs))
    samples = CheckInputs(job).record(original.run, ports)
    return converted.deliver(model, samples, original, job, _precision(network))


def _opened(job: Job) -> tuple[IrModel, int]:
    """The IR, with its two files side by side, and its version."""
    given = job.inputs["model"]
    if given.is_dir():
        raise BuildError("this is a folder. Name the .xml file in it.")
    if given.suffix == ".bin" and not file_kinds.identify(given):
        raise BuildError(f"{given.name} is an IR's weights. Name {given.stem}.xml, which has its network.")
    description = IrModel(given).describe()
    if (version := description.facts["ir_version"]) < OLDEST_VERSION:
        raise BuildError(
            f"{given.name} is an IR of version {version}, which OpenVINO has not read since 2020. "
            "Start from the model that it was made of."
        )
    (xml := job.scratch / f"{given.stem}.xml").symlink_to(given.absolute())
    if description.parameters:
        weights = job.inputs.get("weights") or _weights_beside(job, given)
        xml.with_suffix(".bin").symlink_to(weights.absolute())
    model = IrModel(xml)
    if model.network.get_variables():
        raise BuildError(
            f"{given.name} keeps a state between runs. Convert it again with the state as ports."
        )
    return (_cut(model, job.options["outputs"], job.scratch) if job.options["outputs"] else model), version


def _weights_beside(job: Job, xml: Path) -> Path:
    try:
        return job.download(job.options["beside"])
    except BuildError as error:
        raise BuildError(
            f"{xml.name} keeps its weights in a .bin file, and {error}\n"
            "If it is elsewhere, write `openvino: {model: ..., weights: ...}`."
        ) from None


def _cut(model: IrModel, outputs: list[str], folder: Path) -> IrModel:
    import openvino

    from modelbuild.sources.openvino.translate import layer_name

    tensors = [output for node in model.network.get_ordered_ops() for output in node.outputs()]
    known = {layer_name(output): output for output in tensors}
    known |= {name: output for output in reversed(tensors) for name in output.get_names()}
    for name in outputs:
        if name not in known:
            raise BuildError(f'no tensor is named "{name}". {closest(name, known)}', (*KEY, "outputs"))
    network = openvino.Model([known[name] for name in outputs], model.network.get_parameters())
    (path := folder / "cut" / model.path.name).parent.mkdir()
    ir.save(network, path)
    return IrModel(path)


def _precision(network: Any) -> Precision:
    """Weights alone may be float16: both sides then compute with the same numbers."""
    layers = network.get_ops()
    if any(node.get_type_name() == "FakeQuantize" for node in layers):
        return "quantized"
    computed = (output for node in layers if node.get_type_name() != "Constant" for output in node.outputs())
    return "fp16" if any(x.get_element_type().get_type_name() == "f16" for x in computed) else "converted"
