"""Installing and running toolchains."""

import platform
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.cli.main import main
from modelbuild.engine.toolchains import catalog, install
from modelbuild.engine.toolchains.invoke import ToolCrash, ToolError, ToolTimeout, invoke

NAME = "openvino2021"


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBUILD_TOOLCHAINS", str(tmp_path / "tool chains é"))


@pytest.fixture
def run(tmp_path):
    """Runs a stand-in script in the real toolchain."""

    def run(body, **settings):
        script = tmp_path / "script.py"
        script.write_text(f"import os, signal, sys, time\ndef main(request):\n    {body}\n")
        return invoke(NAME, str(script), {}, Job({}, {}, tmp_path, tmp_path), **settings)

    return run


def doctor():
    return CliRunner().invoke(main, ["doctor"]).output


def test_a_script_sees_none_of_our_packages_and_no_telemetry(run, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    found = run(
        "from importlib.util import find_spec; "
        "return {name: bool(find_spec(name)) for name in ('openvino', 'modelbuild', 'openvino_telemetry')}"
    )
    assert found == {"openvino": True, "modelbuild": False, "openvino_telemetry": False}


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("raise ValueError('no such layer')", ToolError, "^no such layer$"),
        ("sys.exit(0)", ToolCrash, "exit code 0 and no result"),
        ("os.kill(os.getpid(), signal.SIGKILL)", ToolCrash, "want of memory"),
    ],
)
def test_a_tool_that_fails_says_how(run, body, kind, message):
    with pytest.raises(kind, match=message):
        run(body)


def test_a_tool_that_never_exits_is_stopped(run):
    with pytest.raises(ToolTimeout, match=r"had not finished after 0\.2 s"):
        run("time.sleep(600)", timeout=0.2)


def test_on_arm_one_sentence_names_the_way_out(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(
        BuildError, match=r"cannot be installed on \w+ aarch64: it needs Linux x86-64. Build in WSL"
    ):
        install.ensure(catalog.Toolchain(NAME), print)
    assert "cannot be installed" in doctor()


def test_an_offline_build_does_not_install(empty_home, monkeypatch):
    monkeypatch.setenv("MODELBUILD_OFFLINE", "1")
    with pytest.raises(BuildError, match=f"modelbuild doctor --install {NAME}"):
        install.ensure(catalog.Toolchain(NAME), print)
    assert not catalog.home().exists()
    assert "not installed: it installs itself on first use" in doctor()


def test_a_home_that_cannot_be_written_names_the_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MODELBUILD_TOOLCHAINS", str(tmp_path / "file"))
    with pytest.raises(BuildError, match="Set MODELBUILD_TOOLCHAINS"):
        install.ensure(catalog.Toolchain(NAME), print)


@pytest.mark.slow
def test_two_builds_at_once_replace_a_killed_install_once(empty_home, myriad):
    toolchain = catalog.Toolchain(NAME)
    toolchain.prefix.mkdir(parents=True)
    (toolchain.prefix / "leftover").touch()
    assert "incomplete" in doctor()

    lines = []
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(install.ensure, [toolchain] * 2, [lines.append] * 2))

    assert sum("wheels" in line for line in lines) == 1
    assert not (toolchain.prefix / "leftover").exists()
    assert f"installed, in {toolchain.prefix.name}" in doctor()
    assert myriad("g (float[1,8] x) => (float[1,8] y) { y = Relu(x) }").run("myriad").facts["stages"] == 1
