"""Worker processes, which stay alive between steps and never outlive the build."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

from modelbuild.api.errors import BuildError, Stopped

COMMON = ("numpy", "onnx", "onnxruntime")
"""What nearly every step imports."""


class Died(BuildError):
    """A worker ended before it answered."""


class Worker:
    def __init__(self, environment: dict[str, str], imports: tuple[str, ...], inherited: list[int]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "modelbuild.engine.execute.worker", *imports],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            pass_fds=inherited,
            encoding="ascii",
            process_group=0 if os.name == "posix" else None,
        )
        # A shell in the worker's group waits on a pipe from us. However we end, kill -9 included, it
        # then kills the group: the worker, even deep in native code, and any compiler that it started.
        self._watchdog = os.name == "posix" and subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=self._process.pid,
        )
        # A process that the worker forked keeps the pipe open, so its end is awaited apart.
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        for watch in (self._read, self._await_exit):
            threading.Thread(target=watch, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._lines.put(line)

    def _await_exit(self) -> None:
        self._process.wait()
        self._lines.put("")

    def send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` says why
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def receive(self) -> dict[str, Any]:
        line = self._lines.get()
        if line.endswith("\n"):
            return json.loads(line)
        status = self._process.wait()
        if status == -getattr(signal, "SIGKILL", 9):
            raise Died("the step's process was killed, most likely for want of memory. Try `-n 1`.")
        ending = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with code {status}"
        raise Died(f"the step's process {ending} before it had a result.")

    def stop(self) -> None:
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
            self._watchdog.wait()
        self._process.kill()
        self._process.wait()


class Pool:
    def __init__(self, offline: bool) -> None:
        self._environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}
        if offline:
            self._environment |= {"MODELBUILD_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
        self._lock = threading.Lock()
        self._all: set[Worker] = set()
        self._idle: list[Worker] = []
        self._is_closed = False

    @contextlib.contextmanager
    def worker(self, exclusive: bool, inherited: list[int]) -> Iterator[Worker]:
        """An `exclusive` one is new, has the `inherited` descriptors, and is not used again.

        Nor is one whose block raised.
        """
        with self._lock:
            if self._is_closed:
                raise Stopped("stopped.")
            worker = self._idle.pop() if self._idle and not exclusive else self._start((), inherited)
            if exclusive and not self._idle:
                # The next step's imports happen while this one runs.
                self._idle.append(self._start(COMMON, []))
        is_reusable = False
        try:
            yield worker
            is_reusable = not exclusive
        except Exception:
            if self._is_closed:
                raise Stopped("stopped.") from None
            raise
        finally:
            if is_reusable:
                self._idle.append(worker)
            else:
                self._all.discard(worker)
                worker.stop()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in list(self._all):
            worker.stop()

    def _start(self, imports: tuple[str, ...], inherited: list[int]) -> Worker:
        self._all.add(worker := Worker(self._environment, imports, inherited))
        return worker
