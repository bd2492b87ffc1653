"""What a target is."""

from abc import abstractmethod
from typing import Self

from pydantic import model_validator

from modelbuild.api.options import Options
from modelbuild.api.step import Step
from modelbuild.api.upstream import Upstream


class Target(Options):
    """A target's options, which plan its steps."""

    @model_validator(mode="after")
    def _has_a_floor_only_for_int8(self) -> Self:
        given = dict(self)
        if given.get("min_snr") is not None and given["precision"] != "int8":
            raise ValueError("min_snr applies only with `precision: int8`")
        return self

    @abstractmethod
    def steps(self, upstream: Upstream) -> list[Step]:
        """The steps, each after those that it reads. The artifact's step has the target's name."""
