"""The `myriad` target: its options and its steps."""

from typing import Annotated, Literal

from pydantic import Field

from modelbuild.step import Step
from modelbuild.targets.target import Target, Upstream


class MyriadTarget(Target):
    """A blob for the Myriad X (OAK cameras, Neural Compute Stick 2)."""

    shaves: Annotated[int, Field(ge=1, le=16)] = 4
    """The vector cores that the network runs on."""
    output_dtype: Literal["float16", "float32"] = "float16"
    """The type of the blob's float outputs."""

    def steps(self, upstream: Upstream) -> list[Step]:
        raise NotImplementedError
