"""A worker process. It reads jobs from standard input and answers on standard output, a JSON line each."""

import contextlib
import errno
import faulthandler
import gc
import importlib
import json
import os
import sys
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.engine.project_code.native import Trace


class _Channel:
    """Takes the standard streams for itself, so that what a tool prints or reads cannot get in the way."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _print_to(os.devnull)

    def receive(self) -> Any:
        return json.loads(self._input.readline() or "null")

    def send(self, **message: Any) -> None:
        print(json.dumps(message), file=self._output, flush=True)

    def download(self, url: str) -> Path:
        self.send(download=url)
        answer = self.receive()
        if "error" in answer:
            raise BuildError(answer["error"])
        return Path(answer["path"])


def _print_to(path: str) -> None:
    with contextlib.suppress(OSError):  # the last log's disk may be full
        sys.stdout.flush()
        sys.stderr.flush()
    with open(path, "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _run(order: dict[str, Any], channel: _Channel) -> dict[str, Any]:
    job = Job(
        order["options"],
        {name: Path(path) for name, path in order["inputs"].items()},
        Path(order["out"]),
        Path(order["scratch"]),
        progress=lambda text: channel.send(progress=text),
        project=Path(order["project"]),
        download=channel.download,
    )
    for descriptor in order["trace"]:
        Trace.current = Trace(descriptor, order["calls"])
    module, _, name = order["function"].partition(":")
    try:
        _print_to(order["log"])
        os.environ["MODELBUILD_STEP_LOG"] = order["log"]
        os.chdir(job.scratch)
        tempfile.tempdir = os.environ["TMPDIR"] = str(job.scratch / "tmp")
        os.mkdir(tempfile.tempdir)
        result = getattr(importlib.import_module(module), name)(job)
        return {"result": asdict(result), "found": asdict(job.found)}
    except BuildError as error:
        return {"error": str(error), "key": error.key}
    except MemoryError:
        return {"error": "the step ran out of memory. `-n 1` runs one step at a time.", "key": []}
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return {"errno": error.errno}
        traceback.print_exc()
        said = " ".join(str(error).split())[:400]
        return {"error": f"{type(error).__name__}: {said}\nThis was not foreseen.", "key": []}
    finally:
        _print_to(os.devnull)


def main() -> None:
    channel = _Channel()
    faulthandler.enable()
    gc.set_threshold(50_000)  # a large graph is a million objects, which the default would scan over and over
    for module in sys.argv[1:]:
        importlib.import_module(module)
    while True:
        # Graphs hold their weights in cycles. What survives is modules, which need no second look.
        gc.collect()
        gc.freeze()
        if (order := channel.receive()) is None:
            return
        channel.send(**_run(order, channel))


if __name__ == "__main__":
    main()
