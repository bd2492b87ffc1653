"""A step as a Dask worker runs it, in a store of the worker's own."""

import functools
from dataclasses import asdict
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine.addresses import local_path
from modelbuild.engine.archives import is_inside
from modelbuild.engine.execute import environment
from modelbuild.engine.execute.local import LocalExecutor
from modelbuild.engine.execute.request import Hooks, Request, Staged
from modelbuild.engine.store import atomic
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.local import Store
from modelbuild.engine.store.remote import Remote


def can_place(path: str) -> bool:
    """Whether a copy of the project can hold that file."""
    return is_inside(path) and not path.startswith("~")


def run(order: dict[str, Any]) -> dict[str, Any]:
    import distributed

    worker = distributed.get_worker()
    if differences := _differences(order["environment"]):
        return {
            "address": worker.address,
            "refused": f"the worker {worker.name} is refused: {'; '.join(differences)}.",
        }
    store, executor = _tools(worker.local_directory, order["offline"])
    troubles: list[str] = []
    cache = Cache(store, remote := Remote(order["remote"], False, store, troubles.append))
    asked: list[str] = []

    def fetch(digest: str) -> Path:
        if path := cache.object(digest):
            return path
        raise BuildError(
            " ".join([f"the worker {worker.name} cannot get its inputs from the shared cache.", *troubles])
        )

    def download(url: str) -> Path:
        asked.append(url)
        if url not in order["expected"]:
            raise BuildError("the file was not sent.")
        return fetch(order["expected"][url])

    try:
        with store.scratch() as project:
            for name, digest in order["expected"].items() if order["runs_project_code"] else ():
                if local_path(name):
                    atomic.write(project / name, fetch(digest).read_bytes())
            inputs = {
                name: Staged({file: fetch(digest) for file, digest in files.items()}, is_folder)
                for name, (files, is_folder) in order["inputs"].items()
            }
            root = project if order["runs_project_code"] else None
            request = Request(order["task"], order["function"], order["options"], inputs, root, {}, dict)
            reply = executor.run(request, Hooks(lambda text: None, download, lambda text: None))
        for digest in reply.files.values():
            remote.push(digest, fetch(digest))
    except BuildError as error:
        return {"error": str(error), "key": error.key, "lacked": not set(asked) <= order["expected"].keys()}
    return {"reply": asdict(reply), "downloads": asked}


def _differences(theirs: dict[str, Any]) -> list[str]:
    ours = environment.describe(theirs["modules"], theirs["tools"], theirs["toolchains"])
    found = [
        f"it has {tool} {ours['tools'][tool]}, not {wanted}"
        for tool, wanted in theirs["tools"].items()
        if ours["tools"][tool] != wanted
    ]
    found += [
        f"it lacks this version of {name}"
        for name, digest in theirs["plugins"].items()
        if ours["plugins"].get(name) != digest
    ]
    if (ours["code"], ours["toolchains"]) != (theirs["code"], theirs["toolchains"]):
        found.append("it has another version of modelbuild")
    return found


@functools.cache
def _tools(folder: str, offline: bool) -> tuple[Store, LocalExecutor]:
    """Kept for the worker's life, so that its processes and its files serve the next step."""
    store = Store(Path(folder, "modelbuild"), Digests(), lambda text: None)
    return store, LocalExecutor(store, offline)
