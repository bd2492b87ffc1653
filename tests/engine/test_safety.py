"""Kills, interrupts, and builds that overlap."""

import random
import shutil
import signal
import time
from pathlib import Path

import pytest
import tiny
from servers import wait_for

pytestmark = pytest.mark.slow

WAITING = """
import os, subprocess, time

def make():
    child = subprocess.Popen(["sleep", "600"])
    with open("running.partial", "w") as file:
        print(os.getpid(), child.pid, file=file)
    os.rename("running.partial", "running")
    while subprocess.run(["test", "-e", "go"]).returncode:
        time.sleep(0.02)
    with open("runs", "a") as file:
        file.write("x")
    return model(2)
"""


def running(project):
    """The processes of the waiting step, once it has started."""
    wait_for((project.root / "running").exists)
    return (project.root / "running").read_text().split()


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        return status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_build_leaves_no_process_and_keeps_the_finished_steps(project, how):
    tiny.add(tiny.add_code(project, WAITING, "slow"), "quick", tiny.PLAIN)
    build = project.start(
        "doit", "build", "-n", "2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    pids = running(project)
    wait_for(project.artifact("quick", "quick.onnx").exists)
    build.send_signal(how)
    out, _ = build.communicate(timeout=60)
    assert build.returncode != 0 and "Traceback" not in out
    assert ("Interrupted" in out) == (how == signal.SIGINT)
    wait_for(lambda: not any(map(is_alive, pids)), seconds=20)
    project.write("go", "")
    assert {task.partition(":")[0] for task in project.build().ok().built} == {"slow"}
    assert not list(project.root.glob("cache/tmp/*"))


def test_two_builds_at_once_run_each_step_once_and_gc_spares_them(project):
    tiny.add_code(project, WAITING)
    builds = [project.start("doit") for _ in range(2)]
    running(project)
    wait_for(lambda: len(list(project.root.glob("cache/tmp/*"))) == 2)
    project.cli("cache", "gc", "--max-size", "0").ok()
    project.write("go", "")
    out = "".join(build.communicate(timeout=120)[0] for build in builds)
    assert [build.returncode for build in builds] == [0, 0], out
    assert (project.root / "runs").read_text() == "x"
    assert [out.count(f"net:{step}  built") for step in ("source", "reference", "onnx")] == [1, 1, 1]
    assert tiny.factor(project) == 2


@pytest.mark.exhaustive
def test_after_kill_9_the_artifacts_are_the_old_whole_the_new_whole_or_absent(project):
    """Half of the moments fall anywhere in a build, and half while it publishes."""
    code = "def make(factor):\n    made = model(factor)\n    made.doc_string = 'x' * 10**7\n    return made\n"

    def prepare(factor):
        tiny.add_code(project, code, args=f"{{factor: {factor}}}")
        shutil.rmtree(project.root / "cache", ignore_errors=True)

    def published():
        return {path: data for path, data in project.artifacts().items() if path.startswith("net/")}

    wholes = []
    for factor in (2, 3):
        prepare(factor)
        start = time.monotonic()
        project.build().ok()
        seconds = time.monotonic() - start
        wholes.append(published())
    moments = random.Random(0)
    kills = 0
    for turn in range(40):  # a build may end before its moment comes
        prepare(2 + turn % 2)
        build = project.start("doit")
        if turn % 4 < 2:
            time.sleep(moments.uniform(0.05, 0.8) * seconds)
        else:
            while build.poll() is None and not any(project.root.glob("artifacts/.net.*")):
                time.sleep(0.001)
            time.sleep(moments.uniform(0, 0.02))
        build.kill()
        build.communicate()
        kills += build.returncode == -signal.SIGKILL
        assert published() in (*wholes, {})
        project.build().ok()
        assert project.artifacts() == wholes[turn % 2]
        if kills == 14:
            break
    assert kills >= 12
