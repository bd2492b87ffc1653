"""The `qnn` target: a context binary for Qualcomm's Hexagon NPU, and the ONNX file that loads it."""

from __future__ import annotations

import tempfile
from pathlib import Path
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
from modelbuild.check.reduce.culprits import culprits
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.check.verify import half_weights
from modelbuild.engine.toolchains.invoke import ToolCrash, ToolError, ToolTimeout, invoke
from modelbuild.graph import cost, files, float16
from modelbuild.targets.qnn import on_cpu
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
LACKS = float16.MASKS + tuple(
    """
    AffineGrid Celu CenterCropPad Col2Im DFT Einsum GRU Hardmax LpNormalization LpPool Mish RNN ReduceL1
    ReduceLogSum ReduceLogSumExp ReduceProd ReduceSumSquare Selu Shrink Softsign Split
    AveragePool:irregular Conv:computed Conv:implicit ConvTranspose:extended MaxPool:implicit Pad:irregular
    Resize:irregular
    """.split()  # noqa: SIM905
)
"""What the NPU would leave to the CPU, or gets wrong."""
WRONG_IN_FP16 = ("HardSigmoid",)
"""It gets x * HardSigmoid(x) wrong, if the two nodes have names."""
COARSE = ("Gelu", "HardSwish", "Sigmoid", "Softplus")
"""What it takes from tables that are off by up to 0.015. They are fast, and so stay unless the file fails."""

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
        return Needs(lacks=LACKS + WRONG_IN_FP16 * (self.precision == "fp16"), opset=21, static=True)

    def steps(self, upstream: Upstream) -> list[Step]:
        before, model = [], upstream.model
        if self.precision == "int8":
            scheme: qdq.Scheme = "hexagon16" if self.activations == "int16" else "hexagon"
            before = [qdq.step("qnn-quantize", "qnn", upstream, self.min_snr, scheme)]
            model = Output(before[0].name)
        # The ONNX file holds the binary's name.
        options = self.plain("soc", "precision", "timeout") | {"binary": f"{upstream.name}.qnn.bin"}
        if self.precision == "fp16":
            options |= {half_weights.SHARE: 0, half_weights.PRECISE: False}
        inputs = {"model": model, "reference": upstream.reference}
        return [*before, Step("qnn", run, KEY, options, inputs, (), (TOOLCHAIN,), ("*",))]

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(QnnModel, FILE, self.precision)


def run(job: Job) -> Result:
    from modelbuild.graph.lower import lower
    from modelbuild.targets.qnn.rewrites import erf_by_tanh, second_channel, widened_kernel

    share, is_precise = job.options.get(half_weights.SHARE, 0), job.options.get(half_weights.PRECISE, False)
    # Its own Cast turns every byte above 0 into 1.
    lacks = ("Cast:late", "Cast:bytes", *(COARSE + WRONG_IN_FP16) * is_precise)
    rewrites = [second_channel, widened_kernel, *[erf_by_tanh] * is_precise]
    model = files.load(job.inputs["model"])
    is_slower = is_precise and any(node.op_type in (*COARSE, "Erf") for node in model.graph.node)
    model = lower(model, lacks=lacks, rewrites=rewrites).model
    first = len(cost.first_nodes(model, share))
    soc, compiled = job.options["soc"], _compile(on_cpu.rest(model, first) if first else model, job)
    if first:
        on_cpu.prepend(model, first, compiled)
    (job.out / FILE).write_bytes(_portable(compiled, job.options["binary"], SOCS[soc]).SerializeToString())

    nodes = compiled.graph.node
    left = [node for node in nodes if node.op_type != "EPContext"]
    parts = len(nodes) - len(left)
    computing = [node for node in left if node.op_type not in ("QuantizeLinear", "DequantizeLinear")]
    warning = f"the NPU's work is in {parts} part{'s' * (parts > 1)}, and these nodes stay on the CPU: "
    return Result(
        f"{job.options['precision']} for {soc}, {len(left) or 'no'} nodes on the CPU",
        notes=["the NPU's fast activation functions were too coarse, so slower forms stand in."] * is_slower,
        warnings=[f"{warning}{listed(map(_label, computing or left))}."] if left else [],
        facts={"cost": {"cpu_operators": list(map(_label, left))}},
    )


def _compile(model: onnx.ModelProto, job: Job) -> onnx.ModelProto:
    """Write the context binary, and return the model that loads it."""
    job.progress("compiling")
    try:
        context = _context(model, job)
    except Rejection as failure:
        place = culprits(job, failure, _context)
        raise Rejection(
            f"QNN cannot compile {place or 'the model'}: {failure}\n{REDUCE}", failure.cause
        ) from None
    if not (binary := context.with_name("model_qnn.bin")).is_file():
        raise BuildError(f"the NPU takes none of the nodes: {listed(map(_label, model.graph.node))}.")
    binary.rename(job.out / job.options["binary"])
    return files.load(context)


def _context(model: onnx.ModelProto, job: Job) -> Path:
    source, compiled = (Path(tempfile.mkdtemp(dir=job.scratch)) for _ in range(2))
    request = {
        "model": files.save(model, source),
        "output": compiled / files.MODEL,
        "soc": SOCS[job.options["soc"]],
    }
    try:
        invoke(TOOLCHAIN, "compile", request, job, job.options["timeout"])
    except ToolTimeout:
        raise
    except ToolError as error:
        # The last words of a crash are the provider's usual warnings.
        said = str(error).partition("\n")[0] if isinstance(error, ToolCrash) else str(error)[:600]
        raise Rejection(said, said[:80]) from None
    return compiled / files.MODEL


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
