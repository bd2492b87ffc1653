"""Runs in a toolchain's Python. Each line of its input is a command, which a forked copy of it runs.

It imports what the first copy had to import, so that later ones start at once.
"""

import contextlib
import importlib
import json
import os
import runpy
import signal
import sys

for line in sys.stdin:
    arguments, folder, log, timeout = json.loads(line)
    loaded = os.path.join(folder, "loaded.json")
    if not (child := os.fork()):
        os.chdir(folder)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        signal.alarm(timeout)
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
        with open(loaded, "w") as file:
            json.dump([sys.path, list(sys.modules)], file)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not status:
        with open(loaded) as file:
            sys.path[:], modules = json.load(file)
        for name in modules:
            with contextlib.suppress(Exception), contextlib.redirect_stdout(sys.stderr):
                importlib.import_module(name)
    print(status, flush=True)
