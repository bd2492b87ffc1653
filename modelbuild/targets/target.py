"""What a target is."""

from abc import abstractmethod

from modelbuild.options import Options
from modelbuild.step import Step
from modelbuild.upstream import Upstream


class Target(Options):
    """A target's options, which plan its steps."""

    @abstractmethod
    def steps(self, upstream: Upstream) -> list[Step]:
        """The steps, each after those that it reads. The artifact's step has the target's name."""
