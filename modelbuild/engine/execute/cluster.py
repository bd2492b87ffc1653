"""Running steps on Dask workers. They share no folder with us: all files travel through the shared cache."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, Stopped, require
from modelbuild.engine.addresses import local_path, redacted
from modelbuild.engine.execute import dask_worker
from modelbuild.engine.execute.local import LocalExecutor
from modelbuild.engine.execute.request import Hooks, Reply, Request
from modelbuild.engine.store import digests
from modelbuild.engine.store.cache import Cache

CONNECT_SECONDS = 10
WAIT_SECONDS = 60
"""How long a cluster may be without any worker."""


class ClusterExecutor:
    """A step that needs a file that was not sent, as a first export does, runs on this machine."""

    def __init__(
        self, address: str, cache: Cache, local: LocalExecutor, offline: bool, warn: Callable[[str], None]
    ) -> None:
        require("distributed", "cluster")
        import distributed

        if not (cache.remote and cache.remote.can_write):
            raise BuildError("`--scheduler` needs a shared cache that it can write to. Add `--remote URL`.")
        self._cache, self._remote, self._local, self._offline, self._warn = (
            cache,
            cache.remote,
            local,
            offline,
            warn,
        )
        self._is_closed = threading.Event()
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BuildError(redacted(f"cannot reach the scheduler {address}: {error}")) from None

    def close(self) -> None:
        self._is_closed.set()
        self._client.close()
        self._local.close()

    def run(self, request: Request, hooks: Hooks) -> Reply:
        expected = request.expected()
        paths = [name for name in expected or () if local_path(name)]
        if (request.project and expected is None) or not all(map(dask_worker.can_place, paths)):
            return self._local.run(request, hooks)
        hooks.progress("sending the inputs")
        folder = local_path(self._remote.url)
        order = {
            "task": request.task,
            "function": request.function,
            "options": request.options,
            "inputs": {
                name: (self._send(staged.files), staged.is_folder) for name, staged in request.inputs.items()
            },
            "expected": self._send(expected or {}),
            "runs_project_code": request.project is not None,
            "environment": request.environment,
            "remote": str(Path(folder).absolute()) if folder else self._remote.url,
            "offline": self._offline,
        }
        if self._remote.has_failed:
            return self._local.run(request, hooks)
        hooks.progress("on the cluster")
        answer = self._submit(order)
        if "error" in answer and not (request.project or answer["lacked"]):
            raise BuildError(answer["error"], tuple(answer["key"]))
        if "error" in answer or not self._saw_the_same(answer["reply"]["found"]["files"]):
            return self._local.run(request, hooks)
        for url in answer["downloads"]:
            hooks.download(url)
        reply = Reply(**answer["reply"])
        if not all(map(self._cache.object, reply.files.values())):
            return self._local.run(request, hooks)
        return reply

    def _send(self, files: dict[str, Path]) -> dict[str, str]:
        sent = {name: self._cache.store.digests.of(path) or "" for name, path in files.items()}
        for name, digest in sent.items():
            self._remote.push(digest, files[name])
        return sent

    def _saw_the_same(self, files: dict[str, str | None]) -> bool:
        """A worker sees only the files that were sent: it may have missed one, or listed a folder short."""
        return all(self._cache.store.digests.of_entry(name) == digest for name, digest in files.items())

    def _submit(self, order: dict[str, Any]) -> dict[str, Any]:
        refused: dict[str, str] = {}
        while True:
            answer = self._await(order, refused)
            if "refused" not in answer:
                return answer
            refused[answer["address"]] = answer["refused"]
            self._warn(answer["refused"])

    def _await(self, order: dict[str, Any], refused: dict[str, str]) -> dict[str, Any]:
        """Dask itself sends the step elsewhere if its worker dies."""
        import distributed

        fit = [address for address in self._client.nthreads() if address not in refused]
        if refused and not fit:
            raise BuildError("\n".join(["no worker can run this step.", *refused.values()]))
        key = f"modelbuild-{order['task']}-{digests.of_data([order, list(refused)])[:16]}"
        future = self._client.submit(dask_worker.run, order, key=key, workers=fit if refused else None)
        alone = 0
        while not self._is_closed.is_set():
            try:
                return future.result(timeout=1)
            except distributed.TimeoutError:
                is_served = set(self._client.nthreads()) & set(fit) if refused else self._client.nthreads()
                alone = 0 if is_served else alone + 1
                if refused and alone:
                    future.cancel()
                    return self._await(order, refused)
                if alone > WAIT_SECONDS:
                    raise BuildError(f"the cluster has had no worker for {WAIT_SECONDS} s.") from None
            except Exception as error:  # what a worker raises arrives as it is
                if not self._is_closed.is_set():
                    raise BuildError(redacted(f"the cluster could not run this step: {error}")) from None
        raise Stopped("stopped.")
