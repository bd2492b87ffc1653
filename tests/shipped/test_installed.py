"""modelbuild as a user installs it, outside the checkout, and the main recipe built from there."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import depthai
import pytest
from projects import REPOSITORY, Run

pytestmark = pytest.mark.slow


def install(requirement, folder):
    """An environment with its own modelbuild, which borrows every other package from this one."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", requirement]
    run(*pip, cwd=folder).ok()
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    found = run(python, "-c", "import modelbuild; print(modelbuild.__file__)", cwd=folder).ok()
    assert Path(found.out.strip()).is_relative_to(packages)
    return packages


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900
    )
    return Run(done.returncode, done.stdout)


def test_the_wheel_builds_without_torch_and_names_the_extra_where_it_needs_it(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", REPOSITORY, cwd=tmp_path).ok()
    packages = install(next(tmp_path.glob("*.whl")), tmp_path / "venv")
    (packages / "hide.pth").write_text("import sys; sys.modules.update(torch=None, onnxscript=None)")
    python, modelbuild = tmp_path / "venv/bin/python", tmp_path / "venv/bin/modelbuild"
    root = tmp_path / "project"
    assert run(python, "-c", "import torch", cwd=tmp_path).code

    assert "inspect" in run(modelbuild, "--help", cwd=tmp_path).ok().out  # imports every command
    for example in ("ssd_decoder", "stereo_myriad"):
        run(modelbuild, "init", root, "--example", example, cwd=tmp_path).ok()
    run(modelbuild, "check", cwd=root).ok()
    run(python, "-m", "doit", "build", "ssd_decoder", cwd=root).ok()
    assert (root / "artifacts/ssd_decoder/ssd_decoder.onnx").exists()
    run(python, "-m", "doit", "build", "stereo_myriad", cwd=root).fails("Install modelbuild[torch]")


@pytest.mark.exhaustive
def test_installed_from_git_it_builds_the_ssd_blob_that_depthai_reads(tmp_path):
    # The pip that comes with Python 3.11 wants a host in the URL.
    url = REPOSITORY.as_uri().replace("file://", "git+file://localhost")
    install(f"modelbuild[all] @ {url}", tmp_path / "venv")
    root = tmp_path / "project"
    run(tmp_path / "venv/bin/modelbuild", "init", root, "--example", "ssd_myriad", cwd=tmp_path).ok()
    built = run(tmp_path / "venv/bin/python", "-m", "doit", "build", "ssd_myriad", cwd=root).ok()
    assert "detects nothing" in " ".join(built.out.split())

    folder = root / "artifacts/ssd_myriad"
    assert {file.suffix for file in folder.glob("ssd_myriad.*")} == {".onnx", ".xml", ".bin", ".blob"}
    blob = depthai.OpenVINO.Blob(folder / "ssd_myriad.blob")
    (image,) = blob.networkInputs.values()
    assert (image.name, image.dataType.name, image.dims[::-1]) == ("image", "U8F", [1, 3, 300, 300])
    outputs = {name: tensor.dims[::-1] for name, tensor in blob.networkOutputs.items()}
    assert outputs == {"boxes": [1, 4, 8732], "scores": [1, 81, 8732]}
    assert blob.numShaves == 4
