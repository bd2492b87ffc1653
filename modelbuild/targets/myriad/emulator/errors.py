"""The two reasons for which a blob is not run."""

from modelbuild.api import errors


class Damaged(errors.BuildError):
    """The bytes are no blob, or they contradict themselves."""


class Unsupported(errors.Unsupported):
    """A stage that the emulator does not know, or a form whose behaviour on the device is unknown."""
