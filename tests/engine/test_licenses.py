"""A vendor's tools are not downloaded before its terms are accepted."""

import os
import pty
import subprocess
import sys

import pytest

from modelbuild.api.errors import BuildError
from modelbuild.engine.toolchains import catalog, install, licenses

LICENSED = [name for name in catalog.names() if "license" in catalog.Toolchain(name).spec]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBUILD_TOOLCHAINS", str(tmp_path / "toolchains"))
    monkeypatch.delenv(licenses.VARIABLE, raising=False)
    return tmp_path / "toolchains"


@pytest.mark.parametrize("name", LICENSED)
def test_with_no_terminal_the_install_stops_and_names_the_variable(name, home, monkeypatch):
    toolchain = catalog.Toolchain(name)
    monkeypatch.setenv(licenses.VARIABLE, "other")
    with pytest.raises(
        BuildError, match=rf"(?s)download of about \d+ MB.*https://.*{licenses.VARIABLE}={name}"
    ):
        install.ensure(toolchain, print)
    assert not home.exists()
    for accepted in (f"other, {name.upper()}", "all"):
        monkeypatch.setenv(licenses.VARIABLE, accepted)
        licenses.require(toolchain)


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked_and_a_yes_is_remembered(answer, status):
    program = "from modelbuild.engine.toolchains import catalog, licenses;"
    program += f"licenses.require(catalog.Toolchain({LICENSED[0]!r}))"
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    asked = subprocess.run([sys.executable, "-c", program], stdin=theirs, stdout=theirs, stderr=theirs)
    assert b"Accept them?" in os.read(ours, 4096)
    again = subprocess.run([sys.executable, "-c", program], stdin=subprocess.DEVNULL, capture_output=True)
    assert asked.returncode == again.returncode == status
