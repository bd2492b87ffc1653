"""Saying where to go when `doit` is run in a subfolder of a project.

doit reads its settings from the working folder only, so there it knows no plugin but an entry point.
An entry point serves every project and outranks its settings, so this one changes nothing else.
"""

import shlex
from pathlib import Path
from typing import Any

from doit.cmd_run import Run as DoitRun
from doit.cmdparse import CmdParseError
from doit.exceptions import InvalidCommand, InvalidDodoFile
from doit.plugin import PluginEntry


class Run(DoitRun):
    def __new__(cls, **options: Any) -> Any:
        if own := (options.get("config") or {}).get("COMMAND", {}).get("run"):
            return PluginEntry("COMMAND", "run", own).get()(**options)
        return super().__new__(cls)

    def parse_execute(self, in_args: list[str]) -> int:
        here = Path.cwd()  # doit moves to the folder of the dodo.py that it finds
        try:
            return super().parse_execute(in_args)
        except (CmdParseError, InvalidCommand, InvalidDodoFile):
            root = next((folder for folder in (here, *here.parents) if (folder / "dodo.py").is_file()), here)
            settings = root / "pyproject.toml"
            if root != here and settings.is_file() and b"modelbuild.doit_plugin" in settings.read_bytes():
                raise InvalidDodoFile(
                    f"run doit in the project's root: cd {shlex.quote(str(root))}"
                ) from None
            raise
