"""The `myriad` target: its options and its steps."""

from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modelbuild.api.feed import Feed
from modelbuild.api.options import TIMEOUT, Seconds
from modelbuild.api.step import Output, Step
from modelbuild.api.target import Artifact, Target, Upstream
from modelbuild.targets.myriad import compiler, kept_ir, limits, superblob, verify
from modelbuild.targets.myriad.archive import ArchiveOption
from modelbuild.targets.myriad.legacy import Legacy
from modelbuild.targets.myriad.model import BlobModel

KEY = ("targets", "myriad")
LIMITS = "myriad-limits"


class MyriadTarget(Target):
    """NAME.blob, for the Myriad X (OAK cameras, Neural Compute Stick 2)."""

    shaves: Annotated[int, Field(ge=1, le=16)] = 4
    """The vector cores that the network runs on."""
    cmx_slices: Annotated[int, Field(ge=1, le=19)] | None = None
    """The slices of on-chip memory that it uses: at least, and by default, as many as shaves."""
    output_dtype: Literal["float16", "float32"] = "float16"
    """The type of the blob's float outputs."""
    superblob: bool = False
    """Also write NAME.superblob, from which DepthAI v3 takes a blob for any of 1 to 16 shaves."""
    archive: ArchiveOption = None
    """Also write NAME.rvc2.tar.xz, an NN Archive for DepthAI v3: `true`, or its heads."""
    keep_ir: bool = False
    """Also write NAME.myriad.xml and .bin: the network that the compiler was given."""
    legalize: bool = True
    """First rewrite what the compiler rejects, stalls on or gets wrong."""
    hardware_acceleration: bool = True
    """Use the convolution engine. Try `false` if a verified blob gives wrong results on the device."""
    timeout: Seconds = TIMEOUT
    """The seconds after which a compile is stopped."""

    formats = (BlobModel,)
    natural_feed = Feed(color="BGR", layout="NCHW", dtype="uint8")
    yolo_layout = "grids"
    snippet = """\
from pathlib import Path

from modelbuild.targets.myriad.model import BlobModel

# This runs it in the emulator. On a camera, give the file to a NeuralNetwork node's setBlobPath.
outputs = list(BlobModel(Path({file!r})).run(inputs).values())"""

    @model_validator(mode="after")
    def _has_a_slice_for_each_shave(self) -> Self:
        if self.cmx_slices and self.cmx_slices < self.shaves:
            raise ValueError(f"each shave needs a CMX slice: set cmx_slices to {self.shaves} or more")
        return self

    def steps(self, upstream: Upstream) -> list[Step]:
        legacy = Legacy(upstream, KEY, self.legalize)
        feeds = {"feeds": upstream.feeds}
        settings = feeds | self.plain("output_dtype", "legalize", "hardware_acceleration", "timeout")
        resources = {"shaves": self.shaves, "cmx_slices": self.cmx_slices or self.shaves}
        tolerance = {"tolerance": upstream.tolerance}
        check = partial(legacy.step, options=settings | tolerance, verifies=True, limits=Output(LIMITS))
        steps = [
            *legacy.preparation(),
            legacy.step("myriad", compiler.run, settings | resources, (compiler.BLOB,)),
            simulation := legacy.simulation(),
            # One after the other, so that with two cores the compiler, which takes longest, starts at once.
            legacy.step(LIMITS, limits.run, tolerance, verifies=True, after=Output(simulation.name)),
            check("myriad-verify", verify.run, blob=Output("myriad")),
        ]
        if self.keep_ir:
            steps.append(legacy.step("myriad-ir", kept_ir.run, settings, kept_ir.FILES))
        if self.superblob:
            steps.append(check("superblob", superblob.run, publish=(superblob.FILE,)))
        if self.archive:
            packed = Output("superblob" if self.superblob else "myriad")
            steps.append(self.archive.step(upstream, packed))
        return steps

    def artifact(self, upstream: Upstream) -> Artifact:
        return Artifact(BlobModel, compiler.BLOB, "fp16", verified_by="myriad-verify")
