"""The `qnn` target: a context binary for Qualcomm's Hexagon NPU, and the ONNX file that loads it."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.feed import Feed
from modelbuild.api.lazy import onnx
from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8 import qdq
from modelbuild.check.int8.quality import MinSnr
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, float16
from modelbuild.targets.qnn.model import SOC_KEY, TOOLCHAIN, QnnModel

KEY = ("targets", "qnn")
FILE = "model.qnn.onnx"
SOCS = {
    "qcs6490": 35,
    "qcs8300": 82,
    "qcs8550": 66,
    "qcs9100": 77,
    "sc8380xp": 60,
    "sm8350": 30,
    "sm8450": 36,
    "sm8475": 42,
    "sm8550": 43,
    "sm8650": 57,
    "sm8750": 69,
    "sm8850": 87,
}
"""QNN's number for each chip. It takes no name, and says nothing of a number that it does not know."""
WITHOUT_FP16 = ("qcs6490", "sm8350")
LACKS = (
    *("AffineGrid", "Celu", "CenterCropPad", "Col2Im", "Conv:computed", "DFT", "Einsum", "GRU", "Hardmax"),
    *("LpNormalization", "LpPool", "RNN", "ReduceL1", "ReduceLogSum", "ReduceLogSumExp", "ReduceProd"),
    *("ReduceSumSquare", "Selu", "Shrink", "Softsign"),
    *float16.MASKS,
)
"""What the NPU would leave to the CPU."""

if TYPE_CHECKING:
    Soc = str
else:
    Soc = Literal[tuple(SOCS)]


class QnnTarget(Target):
    """NAME.qnn.onnx and NAME.qnn.bin, for onnxruntime's QNN provider on a Snapdragon or a QCS board."""

    soc: Soc = "sm8550"
    """The chip. The file runs only on chips with the same Hexagon version."""
    precision: Literal["fp16", "int8"] = "fp16"
    """int8 needs `calibration`. Inputs and outputs keep their types."""
    activations: Literal["int8", "int16"] = "int8"
    """For int8: the width of the tensors between layers. int16 is more accurate, and slower."""
    min_snr: MinSnr = None
    """For int8: the least signal-to-noise ratio, in dB, that the build accepts."""
    timeout: Seconds = TIMEOUT
    """The seconds after which a compile is stopped."""

    formats = (QnnModel,)
    natural_feed = Feed(color="RGB", layout="NHWC", dtype="uint8")
    snippet = """\
import onnxruntime as ort
import onnxruntime_qnn as qnn

ort.register_execution_provider_library("QNNExecutionProvider", qnn.get_library_path())
devices = [device for device in ort.get_ep_devices() if device.ep_name == "QNNExecutionProvider"]
options = ort.SessionOptions()
options.add_provider_for_devices(devices, {{"backend_path": qnn.get_qnn_htp_path()}})
outputs = ort.InferenceSession({file!r}, options).run(None, inputs)"""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.precision == "fp16" and self.soc in WITHOUT_FP16:
            raise ValueError(f"the NPU of the {self.soc} has no FP16: use `precision: int8`")
        if self.precision != "int8" and self.activations != "int8":
            raise ValueError("activations applies only with `precision: int8`")
        return self

    def needs(self) -> Needs:
        return Needs(lacks=LACKS, opset=21, static=True)

    def steps(self, upstream: Upstream) -> list[Step]:
        before, model = [], upstream.model
        if self.precision == "int8":
            scheme: qdq.Scheme = "hexagon16" if self.activations == "int16" else "hexagon"
            before = [qdq.step("qnn-quantize", "qnn", upstream, self.min_snr, scheme)]
            model = Output(before[0].name)
        # The ONNX file holds the binary's name.
        options = self.plain("soc", "precision", "timeout") | {"binary": f"{upstream.name}.qnn.bin"}
        return [*before, Step("qnn", run, KEY, options, {"model": model}, (), (TOOLCHAIN,), ("*",))]

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(QnnModel, FILE, self.precision)


def run(job: Job) -> Result:
    from modelbuild.graph.lower import lower

    # Its own Cast turns every byte above 0 into 1.
    source = files.save(
        lower(files.load(job.inputs["model"]), lacks=("Cast:late", "Cast:bytes")).model, job.scratch
    )
    soc, context = job.options["soc"], job.scratch / "compiled" / "model.onnx"
    context.parent.mkdir()
    job.progress("compiling")
    try:
        request = {"model": source, "output": context, "soc": SOCS[soc]}
        invoke(TOOLCHAIN, "compile", request, job, job.options["timeout"])
    except ToolError as error:
        raise Rejection(
            f"QNN cannot compile the model: {str(error)[:600]}\n{REDUCE}", str(error)[:80]
        ) from None
    binary = context.with_name("model_qnn.bin")
    if not binary.is_file():
        nodes = files.load_outline(source).graph.node
        raise BuildError(f"the NPU takes none of the nodes: {listed(map(_label, nodes))}.")
    binary.rename(job.out / job.options["binary"])
    wrapper = _portable(files.load(context), job.options["binary"], SOCS[soc])
    (job.out / FILE).write_bytes(wrapper.SerializeToString())

    nodes = wrapper.graph.node
    on_cpu = [node for node in nodes if node.op_type != "EPContext"]
    parts, counts = len(nodes) - len(on_cpu), Counter(node.op_type for node in on_cpu)
    computing = [node for node in on_cpu if node.op_type not in ("QuantizeLinear", "DequantizeLinear")]
    warning = f"the NPU's work is in {parts} part{'s' * (parts > 1)}, and these nodes stay on the CPU: "
    return Result(
        f"{job.options['precision']} for {soc}, {counts.total() or 'no'} nodes on the CPU",
        warnings=[f"{warning}{listed(map(_label, computing or on_cpu))}."] if on_cpu else [],
        facts={"cost": {"cpu_operators": list(map(_label, on_cpu))}},
    )


def _label(node: onnx.NodeProto) -> str:
    return f"{node.name or node.output[0]} ({node.op_type})"


def _portable(wrapper: onnx.ModelProto, binary: str, soc: int) -> onnx.ModelProto:
    """With the binary's published name, and the chip for the emulation."""
    for attribute in (attribute for node in wrapper.graph.node for attribute in node.attribute):
        if attribute.name == "ep_cache_context" and attribute.s:
            attribute.s = binary.encode()
    entries = {entry.key: entry.value for entry in wrapper.metadata_props} | {SOC_KEY: str(soc)}
    onnx.helper.set_model_props(wrapper, dict(sorted(entries.items())))
    return wrapper
