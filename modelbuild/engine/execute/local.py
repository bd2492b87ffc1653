"""Running a step on this machine: link its inputs, hand it to a worker, and store what it leaves."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine.addresses import redacted
from modelbuild.engine.execute.pool import Died, Pool, Worker
from modelbuild.engine.execute.request import Hooks, Reply, Request, Staged
from modelbuild.engine.project_code import native
from modelbuild.engine.store import atomic
from modelbuild.engine.store.downloads import file_name
from modelbuild.engine.store.local import Store


class LocalExecutor:
    def __init__(self, store: Store, offline: bool) -> None:
        self._store = store
        self._pool = Pool(offline)

    def close(self) -> None:
        self._pool.close()

    def run(self, request: Request, hooks: Hooks) -> Reply:
        with self._store.scratch() as folder:
            out, scratch, log = folder / "out", folder / "scratch", folder / "log"
            out.mkdir()
            scratch.mkdir()
            log.touch()
            inputs = {
                name: _link(staged, folder / "in" / str(index))
                for index, (name, staged) in enumerate(request.inputs.items())
            }
            paths = {"out": out, "scratch": scratch, "log": log, "project": request.project or scratch}
            paths["calls"] = folder / "calls"
            try:
                with contextlib.ExitStack() as stack:
                    trace = stack.enter_context(native.listening(paths["calls"])) if request.project else []
                    worker = stack.enter_context(self._pool.worker(request.project is not None, trace))
                    order = {
                        "function": request.function,
                        "options": request.options,
                        "inputs": inputs,
                        "trace": trace,
                    }
                    worker.send(order | {name: str(path) for name, path in paths.items()})
                    answer = _converse(worker, hooks, scratch)
            except Died as error:
                answer = {"error": f"{error}{_scene(log)}", "key": ()}
            printed = log.read_text(encoding="utf-8", errors="replace")
            hooks.printed(printed)
            if "result" not in answer:
                raise self._failure(answer, request.task, folder, printed)
            outputs = sorted(path for path in out.rglob("*") if path.is_file())
            # Links first: one may point to another output, which is about to be moved.
            digests = {
                path: self._store.add(path)
                for path in sorted(outputs, key=lambda path: not path.is_symlink())
            }
            files = {path.relative_to(out).as_posix(): digests[path] for path in outputs}
            return Reply(files, answer["result"], answer["found"])

    def _failure(self, answer: dict[str, Any], task: str, folder: Path, printed: str) -> Exception:
        if "errno" in answer:
            return OSError(answer["errno"], os.strerror(answer["errno"]), str(self._store.folder))
        # The user has never seen the step's folder.
        text = re.sub(
            rf"[^\s\"']*{re.escape(folder.name)}/(in/\d+|scratch|out)/",
            "",
            answer["error"].replace(str(folder), folder.name),
        )
        if printed.strip():
            log = self._store.folder / "logs" / f"{task.replace(':', '.')}.log"
            with contextlib.suppress(OSError):  # the step's own error matters more
                atomic.write(log, redacted(printed).encode())
                text += f"\nWhat the step printed is in {os.path.relpath(log)}."
        return BuildError(text, tuple(answer["key"]))


def _scene(log: Path) -> str:
    """After a crash in native code: the library that Python had called, and a way on."""
    printed = log.read_text(encoding="utf-8", errors="replace")
    if not (frame := re.search(r'Current thread .*\n\s+File "(.+)", line (\d+) in (\S+)', printed)):
        return ""
    library = re.search(r"site-packages[/\\](\w+)", frame[1])
    place = f"{library[1]}'s {frame[3]}" if library else f"{Path(frame[1]).name}:{frame[2]}"
    return f" It was in {place}. If that is a converter, `modelbuild reduce` finds the nodes that cause it."


def _link(staged: Staged, folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in staged.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if os.name == "posix":
            (folder / name).symlink_to(path.absolute())
        else:  # Windows keeps links for administrators
            shutil.copyfile(path, folder / name)
    return str(folder if staged.is_folder else folder / next(iter(staged.files)))


def _converse(worker: Worker, hooks: Hooks, scratch: Path) -> dict[str, Any]:
    while True:
        message = worker.receive()
        if "progress" in message:
            hooks.progress(message["progress"])
        elif url := message.get("download"):
            try:
                staged = Staged({file_name(url): hooks.download(url)}, is_folder=False)
                worker.send({"path": _link(staged, Path(tempfile.mkdtemp(dir=scratch)))})
            except BuildError as error:
                worker.send({"error": str(error)})
        else:
            return message
