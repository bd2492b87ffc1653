"""What a project's pyproject.toml plugs into doit. No other package imports doit."""

from modelbuild.doit_plugin.backend import Backend
from modelbuild.doit_plugin.command import Build
from modelbuild.doit_plugin.loader import Loader

__all__ = ["Backend", "Build", "Loader"]
