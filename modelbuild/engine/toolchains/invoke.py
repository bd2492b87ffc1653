"""Running one of a toolchain's scripts."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.engine.toolchains import install
from modelbuild.engine.toolchains.catalog import Toolchain

ENTRY = Path(__file__).with_name("entry.py")
OF_FLAGS = re.compile(
    r"(?:^|(?<=[.!] ))(?:Please |Try |Use |Add |Also, you |You can |To )[^.\n]*\s--\w[^.\n]*\.?", re.M
)
"""A sentence that advises one of the tool's flags, which a recipe cannot set."""


class ToolError(BuildError):
    """A script raised an exception, whose text is the message. `log` is all that the script printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class ToolTimeout(ToolError):
    """A script was stopped at its time limit."""


class ToolCrash(ToolError):
    """A script's process ended with no reply."""


def invoke(
    name: str, script: str, request: Mapping[str, Any], job: Job, timeout: float | None = None
) -> dict[str, Any]:
    """Call `main(request)` of the file `script`.py in the toolchain `name`, which is installed if need be.

    Paths in `request` arrive as absolute strings. The script runs in an empty folder under
    `job.scratch`, and in the caller's process group. `timeout` is in seconds, without the install.
    """
    toolchain = Toolchain(name)
    install.ensure(toolchain, job.progress)
    folder = Path(tempfile.mkdtemp(dir=job.scratch)).absolute()
    question, answer, log = folder / "request.json", folder / "reply.json", folder / "log.txt"
    question.write_text(json.dumps(request, default=lambda path: str(path.absolute())), encoding="utf-8")
    program = (toolchain.folder / script).with_suffix(".py")
    tool = toolchain.spec["purpose"]
    with log.open("w+", encoding="utf-8", errors="replace") as output:
        try:
            status = subprocess.run(
                [toolchain.python, "-B", ENTRY, program, question, answer],
                cwd=folder,
                env=toolchain.environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=timeout,
            ).returncode
        except subprocess.TimeoutExpired:
            raise ToolTimeout(f"{tool} had not finished after {timeout:g} s, and was stopped.") from None
        finally:
            output.seek(0)
            _log(f"--- {name}: {script}\n", printed := output.read())
    if status or not answer.is_file():
        last_words = "".join(f"\n{line[:300]}" for line in printed.splitlines()[-5:])
        raise ToolCrash(f"{tool} {_ending(status)}.{last_words}", printed)
    reply = json.loads(answer.read_bytes())
    if "error" in reply:
        raise ToolError(OF_FLAGS.sub("", reply["error"]).strip() or reply["error"], printed)
    return reply["reply"]


def _log(heading: str, printed: str) -> None:
    """In a build, a tool's output joins the step's log, which `-v 2` shows and a failure keeps."""
    if printed and (file := os.environ.get("MODELBUILD_STEP_LOG")):
        with open(file, "a", encoding="utf-8") as log:
            log.write(heading + printed)


def _ending(status: int) -> str:
    if status >= 0:
        return f"ended with exit code {status} and no result"
    if -status == signal.SIGKILL:
        return "was killed, most likely for want of memory: try `-n 1`"
    return f"crashed ({signal.strsignal(-status)})"
