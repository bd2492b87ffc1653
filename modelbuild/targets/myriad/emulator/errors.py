"""The two reasons for which a blob is not run."""

from modelbuild.api.errors import BuildError


class Damaged(BuildError):
    """The bytes are no blob, or they contradict themselves."""


class Unsupported(BuildError):
    """A stage that the emulator does not know, or a form whose behaviour on the device is unknown."""
