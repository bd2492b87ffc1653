"""Keeping a model loaded in a toolchain's process, to run it many times."""

from __future__ import annotations

import functools
import json
import select
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.engine.toolchains import install
from modelbuild.engine.toolchains.catalog import Toolchain
from modelbuild.engine.toolchains.invoke import ToolCrash, ToolError, ToolTimeout

ENTRY = Path(__file__).with_name("serve_entry.py")


class Server:
    """Calls `load(request)` of the file `script`.py, which returns a function from arrays to arrays, by name.

    Paths in `request` arrive as absolute strings. The process ends with this object. `timeout` is for `load`.
    """

    def __init__(
        self, name: str, script: str, request: Mapping[str, Any], timeout: float | None = None
    ) -> None:
        toolchain = Toolchain(name)
        install.ensure(toolchain, functools.partial(print, file=sys.stderr))
        self._tool = toolchain.spec["purpose"]
        folder = tempfile.TemporaryDirectory()
        self._folder = Path(folder.name)
        question = json.dumps(request, default=lambda path: str(path.absolute()))
        with (self._folder / "log.txt").open("wb") as log:
            self._process = subprocess.Popen(
                [toolchain.python, "-Bu", ENTRY, (toolchain.folder / script).with_suffix(".py"), question],
                cwd=self._folder,
                env=toolchain.environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )
        weakref.finalize(self, _end, self._process, folder)
        if self._process.stdout and not select.select([self._process.stdout], [], [], timeout)[0]:
            self._process.kill()
            raise ToolTimeout(f"{self._tool} had not finished after {timeout:g} s, and was stopped.")
        self._reply()

    def __call__(self, inputs: Tensors) -> Tensors:
        np.savez(self._folder / "inputs.npz", *inputs.values())
        print(json.dumps(list(inputs)), file=self._process.stdin, flush=True)
        names = self._reply()
        with np.load(self._folder / "outputs.npz") as outputs:
            return dict(zip(names, outputs.values(), strict=True))

    @property
    def log(self) -> str:
        """All that the script has printed."""
        return (self._folder / "log.txt").read_text(encoding="utf-8", errors="replace")

    def _reply(self) -> list[str]:
        line = self._process.stdout.readline() if self._process.stdout else ""
        if "names" in (reply := json.loads(line or "{}")):
            return reply["names"]
        print(log := self.log, file=sys.stderr)
        if "error" in reply:
            raise ToolError(reply["error"], log)
        last_words = "".join(f"\n{line[:300]}" for line in log.splitlines()[-5:])
        raise ToolCrash(f"{self._tool} ended with the status {self._process.wait()}.{last_words}", log)


def _end(process: subprocess.Popen[str], folder: tempfile.TemporaryDirectory[str]) -> None:
    process.kill()
    process.communicate()
    folder.cleanup()
