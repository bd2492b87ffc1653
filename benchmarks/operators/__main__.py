"""ONNX's own operator tests through the targets that convert: the figures in docs/rewrites.md.

    python -m benchmarks.operators [--each N] [--target NAME]... [OPERATOR or TEST]...

A test builds if all the target's steps pass on seeded samples, as for a recipe that gives none. It is wrong
if the artifact then fails on the test's own data. A blob runs in the emulator, and is judged on that data
as FP16 holds it.
"""

import argparse
import contextlib
import functools
import io
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.operators.cases import Case, by_operator
from modelbuild.api.errors import BuildError
from modelbuild.api.target import Upstream
from modelbuild.check.artifact import runner
from modelbuild.check.reduce import trial
from modelbuild.check.verify import seeded
from modelbuild.engine.toolchains import invoke
from modelbuild.recipe import targets
from modelbuild.targets.myriad.model import BlobModel
from modelbuild.targets.myriad.target import MyriadTarget
from modelbuild.targets.openvino.model import IrModel
from modelbuild.targets.openvino.target import OpenvinoTarget
from modelbuild.targets.tflite.model import TfliteModel
from modelbuild.targets.tflite.target import TfliteTarget

TARGETS: dict[str, Any] = {
    "myriad": ("myriad", MyriadTarget(), BlobModel, "myriad/model.blob", 1e-2),
    "ir2021": ("openvino", OpenvinoTarget(release="2021.4"), IrModel, "openvino/model.xml", 1e-2),
    "tflite": ("tflite", TfliteTarget(), TfliteModel, "tflite/model.tflite", 1e-4),
}
"""The target, what runs its artifact, where that is, and the tolerance."""


def outcome(case: Case, name: str) -> tuple[str, str]:
    kind, target, runtime, artifact, tolerance = TARGETS[name]
    with tempfile.TemporaryDirectory() as root, contextlib.redirect_stdout(io.StringIO()):
        bench = trial.Bench(Path(root), case.model, seeded.of_model(case.model))
        try:
            for step in targets.plan(
                kind, target, Upstream("net", trial.MODEL, trial.SAMPLES, {}, None, None)
            ).steps:
                bench.run(step)
        except BuildError as error:
            return "refused", " ".join(str(error).split())[:260]
        try:
            case = case.in_fp16() if name == "myriad" else case
            results = runner(runtime(Path(root, artifact)))(case.inputs)
        except BuildError as error:
            return "wrong", str(error)[:260]
    return "right" if case.is_right(results, tolerance) else "wrong", ""


@functools.cache
def _server(python: Path, script: Path, environment: str) -> Any:
    command = [python, "-B", Path(__file__).with_name("fork_server.py")]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=json.loads(environment), text=True, **pipes)


def _run_forked(command: list[Any], cwd: Path, env: Any, stdout: Any, **_: Any) -> Any:
    """In place of `subprocess.run`: starting a toolchain takes longer than converting one operator."""
    python, _flag, *arguments = command
    server = _server(python, arguments[1], json.dumps(env))
    print(json.dumps([arguments, cwd, stdout.name, 120], default=str), file=server.stdin, flush=True)
    return subprocess.CompletedProcess(command, int(server.stdout.readline()))


def main(operators: dict[str, list[Case]] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--each", type=int, default=1, help="tests of each operator, evenly spread")
    parser.add_argument("--target", action="append", choices=TARGETS)
    arguments = parser.parse_args()
    cases = []
    for op, tests in (operators or by_operator()).items():
        count = min(arguments.each, len(tests)) if op in arguments.names or not arguments.names else 0
        cases += [tests[index * len(tests) // count] for index in range(count)]
        cases += [test for test in tests if test.name in arguments.names]
    with mock.patch.object(
        invoke, "subprocess", mock.Mock(subprocess, run=_run_forked, TimeoutExpired=TimeoutError)
    ):
        for name in arguments.target or TARGETS:
            counts: Counter[str] = Counter()
            for case in cases:
                result, why = outcome(case, name)
                counts[result] += 1
                if result != "right":
                    print(f"{name}  {case.name}  {result}  {why}", flush=True)
            print(f"{name}: {len(cases) - counts['refused']} of {len(cases)} build, {counts['wrong']} wrong")


if __name__ == "__main__":
    main()
