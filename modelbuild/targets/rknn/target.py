"""The `rknn` target: its options and its step."""

from typing import Literal, Self

from pydantic import model_validator

from modelbuild.api.feed import Feed
from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Step
from modelbuild.api.target import Artifact, Needs, Target, Upstream
from modelbuild.check.int8.quality import MinSnr
from modelbuild.graph import float16
from modelbuild.targets.rknn import build
from modelbuild.targets.rknn.model import RknnModel
from modelbuild.targets.rknn.simulation import Simulation

KEY = ("targets", "rknn")
WITHOUT_FP16 = ("rv1103", "rv1103b", "rv1106", "rv1106b")
LACKS = float16.MASKS + tuple(
    """
    Atan IsNaN ScatterND Sign AveragePool:overcounted Cast:late Conv:implicit ConvTranspose:irregular
    MaxPool:3d MaxPool:overcounted Resize:cubic Resize:tensorflow
    """.split()  # noqa: SIM905
)


class RknnTarget(Target):
    """NAME.rknn, for Rockchip's NPUs. Its bytes differ from one build to the next."""

    platform: Literal[
        "rk3588", "rk3576", "rk3568", "rk3566", "rk3562", "rv1126b", "rv1106", "rv1106b", "rv1103", "rv1103b"
    ] = "rk3588"
    """The chip."""
    precision: Literal["fp16", "int8"] = "fp16"
    """int8 needs `calibration`."""
    min_snr: MinSnr = None
    """For int8: the least signal-to-noise ratio, in dB, that the build accepts."""
    timeout: Seconds = TIMEOUT
    """The seconds after which the toolkit is stopped."""

    formats = (RknnModel,)
    natural_feed = Feed(color="RGB", layout="NHWC", dtype="uint8")
    snippet = """\
from rknnlite.api import RKNNLite

board = RKNNLite()
assert board.load_rknn({file!r}) == 0 and board.init_runtime() == 0
outputs = board.inference([np.ascontiguousarray(value) for value in inputs.values()])"""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.precision == "fp16" and self.platform in WITHOUT_FP16:
            raise ValueError(f"the NPU of the {self.platform} has no FP16: use `precision: int8`")
        return self

    def needs(self) -> Needs:
        return Needs(lacks=LACKS, opset=build.OPSET, static=True, preprocess="numbers")

    def steps(self, upstream: Upstream) -> list[Step]:
        inputs = {"model": upstream.model, "reference": upstream.reference}
        if self.precision == "int8":
            inputs["calibration"] = upstream.calibration_for((*KEY, "precision"))
        options = self.model_dump(include={"platform", "precision", "min_snr", "timeout"}) | {
            "feeds": upstream.feeds,
            "normalization": upstream.normalization,
            "tolerance": upstream.tolerance,
        }
        return [Step("rknn", build.run, KEY, options, inputs, (), (build.TOOLCHAIN,), (build.FILE,))]

    def artifact(self, upstream: Upstream) -> Artifact:
        simulation = Artifact(Simulation, build.OPTIONS, self.precision)
        return Artifact(
            RknnModel, build.FILE, self.precision, stand_in=simulation, verified_by="rknn", reproducible=False
        )
