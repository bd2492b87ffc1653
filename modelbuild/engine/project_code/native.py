"""Seeing the files that native code and subprocesses open, through Linux's seccomp notifications.

The worker asks the kernel to pause each `open` and `readlink`, its children's too. A thread of the
build, which as an ancestor may read their memory, appends the path to a file and lets the call go on.
Nothing is ever refused. This needs Linux 5.8 on x86-64 or AArch64, and no privilege.
"""

import contextlib
import json
import os
import platform
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from modelbuild.engine.store import digests

ARCHITECTURES = {
    # Its number for seccomp, that of the call `seccomp`, and those of the calls to pause.
    "x86_64": (0xC000003E, 317, {2: "open", 85: "creat", 89: "readlink", 257: "openat", 267: "readlinkat"}),
    "aarch64": (0xC00000B7, 277, {56: "openat", 78: "readlinkat"}),
}
# From linux/seccomp.h, linux/bpf_common.h and linux/prctl.h.
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
NO_NEW_PRIVS, SET_MODE_FILTER, SPEC_ALLOW, NEW_LISTENER, CONTINUE = 38, 1, 4, 8, 1
RECEIVE, SEND = 0xC0502100, 0xC0182101
NOTIFICATION = struct.Struct("QIIiIQ6Q")
AT_FDCWD = -100
PATH_MAX = 4096


class Call(NamedTuple):
    path: str
    folder: str
    """What a relative `path` starts from."""
    flags: int | None
    """None for `readlink`."""
    stamp: digests.Stamp
    """From before the call."""
    thread: int


def is_supported() -> bool:
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return sys.platform == "linux" and platform.machine() in ARCHITECTURES and release >= (5, 8)


@contextlib.contextmanager
def listening(file: Path) -> Iterator[list[int]]:
    """In the build. Yields the descriptors that a new worker must inherit, for its `Trace`."""
    if not is_supported():
        yield []
        return
    ours, theirs = socket.socketpair()
    with file.open("ab", buffering=0) as log, ours, theirs:
        thread = threading.Thread(target=_serve, args=(ours, log.fileno()), daemon=True)
        thread.start()
        try:
            yield [theirs.fileno()]
        finally:
            theirs.shutdown(socket.SHUT_RDWR)
            thread.join()


def _serve(channel: socket.socket, log: int) -> None:
    import fcntl

    _, listeners, _, _ = socket.recv_fds(channel, 1, 1)
    for listener in listeners:
        poll = select.poll()
        for descriptor in (listener, channel):
            poll.register(descriptor, select.POLLIN)
        # Closing the listener fails the worker's calls, so an error here, such as a full disk, hides none.
        with open(listener, "rb", buffering=0), contextlib.suppress(OSError):
            while poll.poll() == [(listener, select.POLLIN)]:
                with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller got a signal
                    fcntl.ioctl(listener, RECEIVE, notification := bytearray(NOTIFICATION.size))
                    identity, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(notification)
                    if call := _decode(thread, number, arguments):
                        os.write(log, f"{json.dumps(call)}\n".encode())
                    fcntl.ioctl(listener, SEND, struct.pack("QqiI", identity, 0, 0, CONTINUE))


def _decode(thread: int, number: int, arguments: list[int]) -> Call | None:
    name = ARCHITECTURES[platform.machine()][2][number]
    start, address, flags, *_ = (
        arguments if name.endswith("at") and name != "creat" else [AT_FDCWD, *arguments]
    )
    start = (start + 2**31) % 2**32 - 2**31
    try:
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            path = os.fsdecode(os.pread(memory.fileno(), PATH_MAX, address).partition(b"\0")[0])
        link = "cwd" if start == AT_FDCWD else f"fd/{start}"
        folder = "/" if path.startswith("/") else os.readlink(f"/proc/{thread}/{link}")
    except (OSError, OverflowError):
        return None
    mode = None if "readlink" in name else os.O_WRONLY if name == "creat" else flags % 2**32
    return Call(path, folder, mode, digests.stamp(os.path.join(folder, path)), thread)


class Trace:
    """In the worker, which `start` changes for good."""

    current: "Trace | None" = None
    """That of this process, if a build is listening to it."""

    def __init__(self, channel: int, file: str) -> None:
        self._channel = socket.socket(fileno=channel)
        self._file = Path(file)
        self._is_installed = False
        self._offset = 0

    def start(self) -> bool:
        """Returns whether calls are seen: a sandbox may forbid the filter, or reading the worker's memory."""
        self._is_installed = self._is_installed or self._install()
        self._offset = self._file.stat().st_size
        return len(self._file.read_bytes()) > self._offset  # this very read is one

    def calls(self) -> list[Call]:
        """Those since `start`."""
        lines = self._file.read_bytes()[self._offset :].split(b"\n")[:-1]
        calls = (Call(*json.loads(line)) for line in lines)
        return [call for call in calls if call.path != str(self._file)]

    def _install(self) -> bool:
        import ctypes

        architecture, seccomp, calls = ARCHITECTURES[platform.machine()]
        program = [
            (LOAD, 0, 0, 4),
            (JUMP_IF_EQUAL, 0, len(calls) + 1, architecture),
            (LOAD, 0, 0, 0),
            *((JUMP_IF_EQUAL, len(calls) - index, 0, number) for index, number in enumerate(calls)),
            (RETURN, 0, 0, ALLOW),
            (RETURN, 0, 0, NOTIFY),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
        libc, long = ctypes.CDLL(None), ctypes.c_long
        libc.prctl(*map(long, (NO_NEW_PRIVS, 1, 0, 0, 0)))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        listener = libc.syscall(*map(long, (seccomp, SET_MODE_FILTER, NEW_LISTENER | SPEC_ALLOW)), header)
        if listener >= 0:
            socket.send_fds(self._channel, [b"."], [listener])
            os.close(listener)
        return listener >= 0
