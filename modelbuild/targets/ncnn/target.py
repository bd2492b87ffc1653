"""A pair of ncnn files, converted by pnnx and executed with ncnn."""

from typing import Literal

from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.verify import half_weights
from modelbuild.targets.ncnn import convert
from modelbuild.targets.ncnn.model import NcnnModel
from modelbuild.targets.ncnn.operators import LACKS, OPSET


class NcnnTarget(Target):
    """NAME.ncnn.param and NAME.ncnn.bin. Ports keep their names, are float32, and lose a batch axis of 1."""

    precision: Literal["fp16", "fp32"] = "fp16"
    """Of the stored weights. The runtime's own options decide the arithmetic."""
    timeout: Seconds = TIMEOUT
    """The seconds after which pnnx is stopped."""

    formats = (NcnnModel,)
    snippet = """\
import ncnn
import numpy as np

net = ncnn.Net()
assert net.load_param({file!r}) == 0
assert net.load_model({file!r}.removesuffix(".param") + ".bin") == 0
extractor = net.create_extractor()
for name, value in inputs.items():  # with no batch axis
    value = np.ascontiguousarray(value, np.float32)
    extractor.input(name, ncnn.Mat(value).clone())
outputs = {{name: np.array(extractor.extract(name)[1]) for name in net.output_names()}}"""

    def needs(self) -> Needs:
        return Needs(lacks=LACKS, opset=OPSET, static=True)

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(NcnnModel, convert.PARAM, self.precision)

    def steps(self, upstream: Upstream) -> list[Step]:
        step = Step(
            "ncnn",
            convert.run,
            ("targets", "ncnn"),
            options=self.plain("precision", "timeout") | half_weights.option(self.precision),
            inputs={"model": upstream.model, "reference": upstream.reference},
            tools=("onnx", "onnxruntime", "onnx-graphsurgeon"),
            toolchains=("ncnn",),
            publish=("*",),
        )
        return [step]
