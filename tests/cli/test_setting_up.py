"""`modelbuild init`, `check` and `schema`, and the completion of recipe names."""

import json
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
import tiny
import yaml
from click.shell_completion import ShellComplete
from click.testing import CliRunner
from projects import REPOSITORY, Run

from modelbuild.cli import scaffold
from modelbuild.cli.main import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def modelbuild(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    return Run(result.exit_code, result.output)


def tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", scaffold.examples())
def test_an_example_comes_with_all_that_it_names(name):
    assert f"doit build {name}" in modelbuild("init", "--example", name).ok().out
    assert "no file" not in modelbuild("check").ok().out
    for recipe in Path("recipes").glob("*.yaml"):
        first_line = recipe.read_text().splitlines()[0]
        assert (recipe.parent / first_line.partition("$schema=")[2]).is_file()


def test_init_adds_to_a_project_once_and_overwrites_nothing():
    Path("pyproject.toml").write_text('[project]\nname = "mine"')
    Path(".gitignore").write_text("*.log")
    Path("dodo.py").write_text("# mine")
    modelbuild("init").ok()
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    ours = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    assert settings == {"project": {"name": "mine"}, "tool": {"doit": ours["tool"]["doit"]}}
    assert Path(".gitignore").read_text().split() == ["*.log", *scaffold.IGNORED]
    assert Path("dodo.py").read_text() == "# mine"
    before = tree()
    modelbuild("init").ok()
    assert tree() == before


def test_init_leaves_other_doit_settings_and_another_pipeline_alone():
    Path("pyproject.toml").write_text("[tool.doit]\nverbosity = 2\n")
    modelbuild("init").fails("has doit settings already", 'loader = "modelbuild"')
    Path("pyproject.toml").unlink()
    Path(".gitlab-ci.yml").write_text("mine:")
    modelbuild("init", "--ci", "gitlab").fails("is there already")
    assert Path(".gitlab-ci.yml").read_text() == "mine:"


@pytest.mark.parametrize(("service", "file"), scaffold.PIPELINES.items())
def test_a_pipeline_builds_locked_on_this_python(service, file):
    modelbuild("init", "--ci", service).ok()
    pipeline = json.dumps(yaml.safe_load(Path(file).read_text()))
    assert "doit build --locked" in pipeline
    assert f'{sysconfig.get_python_version()}"' in pipeline


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_passes_the_users_workflow_and_ours():
    modelbuild("init", "--ci", "github").ok()
    workflows = [scaffold.PIPELINES["github"], REPOSITORY / ".github/workflows/ci.yml"]
    done = subprocess.run(["actionlint", *workflows], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr


def test_check_tells_every_broken_recipe_and_warns_of_doubtful_means(project, monkeypatch):
    monkeypatch.chdir(project.root)
    tiny.add(project, "doubtful", tiny.RECIPE.replace("mean:", "divide: 255\n    mean:"))
    project.write("recipes/typo.yaml", "sorce:")
    project.write("recipes/unexported.yaml", "source: {torch: {factory: a.py:f}}")
    modelbuild("check").fails("typo.yaml:1", "unexported.yaml:1", "2 of 3 recipes cannot be built")
    said = modelbuild("check", "doubt*").ok().out
    assert "doubtful.yaml:9: preprocess.image.mean: 3 looks like a value in 0..255" in " ".join(said.split())
    modelbuild("check", "recipes/typo.yaml").fails("Closest: typo")


def test_check_warns_of_missing_files_and_of_a_path_from_the_root(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.write("recipes/net.py", "")
    source = "source:\n  torch:\n    weights: best.pt\n    factory: recipes/net.py:make\n"
    project.write("recipes/net.yaml", source + "export: {inputs: {x: {shape: [1]}}}\ntargets: {onnx: }")
    said = " ".join(modelbuild("check").ok().out.split())
    assert "net.yaml:3: source.torch.weights: there is no file recipes/best.pt. warning" in said
    assert "net.yaml:4: source.torch.factory: there is no file recipes/recipes/net.py. There is" in said


def test_schema_prints_what_init_writes():
    modelbuild("init").ok()
    printed = json.loads(modelbuild("schema").ok().out)
    assert "source" in printed["properties"]
    assert printed == json.loads(Path(scaffold.SCHEMA_FILE).read_bytes())


def test_recipe_names_complete_inside_a_project_only(project, monkeypatch):
    def completed(start):
        shell = ShellComplete(main, {}, "modelbuild", "_MODELBUILD_COMPLETE")
        return [item.value for item in shell.get_completions(["check"], start)]

    assert completed("") == []
    tiny.add(tiny.add(project, "net"), "other")
    monkeypatch.chdir(project.root / "recipes")
    assert completed("n") == ["net"]
