"""`--scheduler`, with a real scheduler and worker processes on loopback."""

import os
import shutil
import subprocess

import pytest
import servers
import tiny
from projects import PROGRAMS

pytestmark = pytest.mark.slow

CODE = """
import os, subprocess, time

def make(factor):
    # Only a worker has this variable.
    if mark := os.environ.get("MARK"):
        subprocess.run(f"echo {os.getppid()} >> {mark}", shell=True)
        while factor == 4 and subprocess.run(f"test $(wc -l < {mark}) -lt 2", shell=True).returncode == 0:
            time.sleep(0.05)
    import helper
    return model(factor * helper.VALUE)
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        (port,) = servers.free_ports(1)
        self.address = f"tcp://127.0.0.1:{port}"
        self.mark = folder / "mark"
        self.options = ["--scheduler", self.address, "--remote", folder / "remote"]
        self._start(
            "scheduler",
            ["scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0"],
            "Scheduler at",
            {},
        )

    def worker(self, name, **environment):
        arguments = [
            "worker",
            self.address,
            "--name",
            name,
            "--nthreads",
            "1",
            "--no-nanny",
            "--local-directory",
            ".",
        ]
        self._start(
            name,
            [*arguments, "--dashboard-address", "127.0.0.1:0"],
            "Registered to",
            {"MARK": str(self.mark), **environment},
        )

    def _start(self, name, arguments, ready, environment):
        (folder := self.folder / name).mkdir(parents=True)
        command = [PROGRAMS / "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        with (folder / "log").open("w") as log:
            self.processes.append(
                subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log)
            )
        servers.wait_for(lambda: ready in (folder / "log").read_text())


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def test_workers_give_the_bytes_of_a_local_build_and_one_may_die(project, cluster):
    cluster.worker("one")
    cluster.worker("two")
    tiny.add(project, "edited", tiny.RECIPE + "  myriad: {}\n")
    tiny.add_code(project, CODE, args="{factor: 2}").write("helper.py", "VALUE = 1\n")
    project.build(*cluster.options).ok()
    assert list(cluster.folder.glob("[ot]*/**/modelbuild/objects/*/*"))
    assert not cluster.mark.exists()  # its files were not known yet

    project.write("helper.py", "VALUE = 10\n")
    project.build(*cluster.options).ok()
    assert cluster.mark.exists() and tiny.factor(project) == 20

    project.write("helper.py", "from deeper import VALUE\n")
    project.write("deeper.py", "VALUE = 100\n")
    project.build(*cluster.options).ok()
    assert tiny.factor(project) == 200

    cluster.mark.write_text("")
    project.edit("recipes/net.yaml", "factor: 2", "factor: 4")
    build = project.start("doit", "build", *cluster.options)
    pid = int(servers.wait_for(cluster.mark.read_text))
    next(process for process in cluster.processes if process.pid == pid).kill()
    out, _ = build.communicate(timeout=120)
    assert build.returncode == 0, out
    assert len(set(cluster.mark.read_text().split())) == 2

    from_cluster = project.artifacts()
    shutil.rmtree(project.root / "cache")
    project.build().ok()
    assert project.artifacts() == from_cluster


def test_a_worker_with_other_tools_is_refused_by_name(project, cluster, tmp_path):
    (tmp_path / "site/onnx-99.0.dist-info").mkdir(parents=True)
    (tmp_path / "site/onnx-99.0.dist-info/METADATA").write_text("Name: onnx\nVersion: 99.0\n")
    cluster.worker(
        "stranger", PYTHONPATH=os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    )
    tiny.add(project, recipe=tiny.PLAIN)
    project.build(*cluster.options).fails("the worker stranger is refused", "onnx 99.0")
    cluster.worker("friend")
    project.build(*cluster.options).ok()
    project.build("--rebuild", "--scheduler", cluster.address).fails("--remote")
