"""What a project's pyproject.toml plugs into doit."""

from modelbuild.cli.doit.backend import Backend
from modelbuild.cli.doit.command import Build
from modelbuild.cli.doit.loader import Loader

__all__ = ["Backend", "Build", "Loader"]
