"""What a target is."""

from abc import abstractmethod

from modelbuild.options import Options
from modelbuild.step import Step
from modelbuild.upstream import Upstream


class Target(Options):
    """A target's options, which plan its steps."""

    @abstractmethod
    def steps(self, upstream: Upstream) -> list[Step]:
        """The steps, each after those that it reads. The one that makes the artifact has the target's name."""
