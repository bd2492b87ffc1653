"""The `tensorrt_rtx` target. An engine is built with no GPU, but cannot be read or run without one."""

from __future__ import annotations

from typing import Literal, NoReturn

from rich import filesize

from modelbuild.api.errors import Unsupported
from modelbuild.api.model import Model, Tensors
from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8 import qdq
from modelbuild.check.int8.quality import MinSnr
from modelbuild.check.reduce.trial import REDUCE, Rejection
from modelbuild.check.verify import half_weights
from modelbuild.engine.toolchains.invoke import ToolError, invoke
from modelbuild.graph import files, float16
from modelbuild.graph.model import OnnxModel

NAME = "tensorrt_rtx"
KEY = ("targets", NAME)
FILE = "model.engine"
TYPED = f"{NAME}-types"
"""The step that quantizes. The builder has no option for a precision, and takes the graph's types."""
LACKS = tuple(
    """
    AffineGrid Celu CenterCropPad Col2Im DFT DeformConv DynamicQuantizeLinear LpPool MaxUnpool
    MeanVarianceNormalization AveragePool:overcounted Cast:late ConvTranspose:dilated MaxPool:dilated
    MaxPool:overcounted Resize:tensorflow
    """.split()  # noqa: SIM905
)


class Engine(Model):
    suffixes = (".engine",)

    def describe(self) -> NoReturn:
        raise Unsupported("An engine can be read and run only with an NVIDIA GPU.")

    def run(self, inputs: Tensors) -> NoReturn:
        self.describe()


class TensorrtRtxTarget(Target):
    """NAME.engine, for TensorRT for RTX on NVIDIA's RTX cards. It is not for Jetson."""

    precision: Literal["fp32", "fp16", "int8"] = "fp16"
    """int8 is symmetric, and needs `calibration`. Inputs and outputs keep their types."""
    min_snr: MinSnr = None
    """For int8: the least signal-to-noise ratio, in dB, that the build accepts."""
    timeout: Seconds = TIMEOUT
    """The seconds after which the builder is stopped."""

    formats = (Engine,)
    snippet = """\
import pathlib

import tensorrt_rtx as trt
import torch  # for the GPU's memory

engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(pathlib.Path({file!r}).read_bytes())
context, tensors = engine.create_execution_context(), {{}}
for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
    empty = np.empty(engine.get_tensor_shape(name), trt.nptype(engine.get_tensor_dtype(name)))
    tensors[name] = torch.from_numpy(np.ascontiguousarray(inputs.get(name, empty))).cuda()
    context.set_tensor_address(name, tensors[name].data_ptr())
context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
outputs = [tensor.cpu().numpy() for name, tensor in tensors.items() if name not in inputs]"""

    def needs(self) -> Needs:
        return Needs(lacks=LACKS, opset=21, static=True)

    def steps(self, upstream: Upstream) -> list[Step]:
        typed = []
        if self.precision == "int8":
            typed = [qdq.step(TYPED, NAME, upstream, self.min_snr, "symmetric")]
        inputs = {"model": Output(TYPED) if typed else upstream.model}
        options = self.plain("precision", "timeout") | half_weights.option(self.precision)
        return [*typed, Step(NAME, run, KEY, options, inputs, (), (NAME,), (FILE,))]

    def artifact(self, upstream: Upstream) -> Artifact:
        given = Artifact(
            OnnxModel, files.MODEL, self.precision, step=TYPED if self.precision == "int8" else NAME
        )
        return Artifact(Engine, FILE, self.precision, stand_in=None if self.precision == "fp32" else given)


def run(job: Job) -> Result:
    source = job.inputs["model"] / files.MODEL
    if job.options["precision"] == "fp16":
        source = files.save(float16.converted(files.load(source), job.options[half_weights.SHARE]), job.out)
    elif source.with_name(files.WEIGHTS).exists():
        source = files.save(files.load(source), job.scratch)
    job.progress("building the engine")
    try:
        reply = invoke(
            NAME, "build", {"model": source, "output": job.out / FILE}, job, job.options["timeout"]
        )
    except ToolError as error:
        raise Rejection(
            f"TensorRT cannot build the engine: {str(error)[:600]}\n{REDUCE}", str(error)[:80]
        ) from None
    if refused := reply.get("refused"):
        place = 'the node "{name}" ({op})'.format(**refused) if refused["op"] else "the model"
        advice = "The surgery steps `extract` and `replace` can take a node out."
        raise Rejection(f"TensorRT's parser refuses {place}: {refused['cause']}\n{advice}", refused["op"])
    size = filesize.decimal((job.out / FILE).stat().st_size)
    return Result(f"{job.options['precision']}, {size}", facts={"cost": reply["cost"]})
