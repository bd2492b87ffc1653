"""Targets and sources from other packages, and what the core does for any target."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from projects import REPOSITORY

import modelbuild.api

NET = """
<ir_version: 8, opset_import: ["": 13]>
net (float[N,3,2,4] x) => (float[N,3,2,4] y) <float[3,1,1] w = {1, 2, 3}> { y = Mul(x, w) }
"""
PLUGIN = '''
import json, shutil
import numpy as np
from modelbuild.api import *
from modelbuild_example import ExampleModel, ExampleTarget, compress

class Sealed(Model):
    """Neither read nor run."""

class Folder(ExampleTarget):
    """Starts from the onnx target's file, and publishes a folder."""
    def needs(self):
        return Needs(start_from={"onnx": {"precision": "fp16"}})
    def steps(self, upstream):
        inputs = {"model": Output(upstream.started["onnx"].step)}
        return [Step("folder", pack, ("targets", "folder"), {}, inputs, publish=("*",))]
    def artifact(self, upstream):
        return Artifact(Sealed, "model.pkg/deep/graph", stand_in=upstream.started["onnx"])

def pack(job):
    (job.out / "model.pkg/deep").mkdir(parents=True)
    shutil.copyfile(job.inputs["model"] / "model.onnx", job.out / "model.pkg/deep/graph")
    return Result(facts={"cost": {"sram": 7}})

class Normalizing(ExampleModel):
    def run(self, inputs):
        numbers = json.loads(self.path.with_suffix(".json").read_text())["x"]
        mean, std = (np.reshape(numbers[key], (-1, 1, 1)) for key in ("mean", "std"))
        return super().run({"x": ((inputs["x"] - mean) / std).astype("float32")})

class Numbers(ExampleTarget):
    """Applies mean and std outside the graph."""
    def needs(self):
        return Needs(preprocess="numbers")
    def steps(self, upstream):
        options = {"level": 1, "numbers": upstream.normalization}
        return [Step("numbers", with_numbers, (), options, {"model": upstream.model}, publish=("*",))]
    def artifact(self, upstream):
        return Artifact(Normalizing, "model.example")

def with_numbers(job):
    (job.out / "model.json").write_text(json.dumps(job.options["numbers"]))
    return compress(job)

class Halving(ExampleModel):
    def run(self, inputs):
        return {name: value / 2 for name, value in super().run(inputs).items()}

class Wrong(ExampleTarget):
    """Its runtime is wrong, and it makes no check."""
    def steps(self, upstream):
        return [Step("wrong", compress, ("targets", "wrong"), {"level": 1}, {"model": upstream.model})]
    def artifact(self, upstream):
        return Artifact(Halving, "model.example")

class Tooled(ExampleTarget):
    """Calls a script in its own toolchain."""
    def steps(self, upstream):
        return [Step("tooled", greeted, (), {"level": 1}, {"model": upstream.model}, toolchains=("own",))]

def greeted(job):
    compress(job)
    return Result(invoke("own", "greet", {}, job)["said"])

class Copied(Source):
    """A source."""
    file: Location
    shorthand = "file"
    def step(self, context):
        return Step("source", copy, ("source",), inputs={"file": self.file.input(("source",))})

def copy(job):
    shutil.copyfile(job.inputs["file"], job.out / "model.onnx")
    return Result()
'''
ENTRY_POINTS = """
[modelbuild.targets]
example = modelbuild_example:ExampleTarget
folder = more:Folder
numbers = more:Numbers
wrong = more:Wrong
tooled = more:Tooled
broken = no_such_module:Target

[modelbuild.sources]
copied = more:Copied
"""


@pytest.fixture
def site(project, tmp_path):
    project.onnx("recipes/net.onnx", NET)
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    return tmp_path / "site"


@pytest.fixture
def plugins(site):
    shutil.copytree(REPOSITORY / "examples/plugin/modelbuild_example", site / "modelbuild_example")
    (site / "more.py").write_text(PLUGIN)
    (site / "more-1.dist-info").mkdir()
    (site / "more-1.dist-info/METADATA").write_text("Name: more\nVersion: 1\n")
    (site / "more-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)


def test_the_public_names_exist_and_are_kept():
    kept = "Artifact BuildError Description Job Location Model Needs Options Output Port Result Source "
    kept += "SourceContext Step Target ToolError Unsupported Upstream invoke"
    assert set(kept.split()) <= {name for name in modelbuild.api.__all__ if getattr(modelbuild.api, name)}


def test_the_example_is_short():
    files = [*REPOSITORY.glob("examples/plugin/*.toml"), *REPOSITORY.glob("examples/plugin/*/*.py")]
    assert 0 < sum(len(file.read_text().splitlines()) for file in files) < 100


@pytest.mark.slow
def test_the_page_on_plugins_works_as_written(project, site, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/plugin", tmp_path / "plugin")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source], check=True
    )
    x = np.random.default_rng(0).normal(size=(1, 3, 2, 4)).astype("float32")
    np.save(project.root / "recipes/input.npy", x)
    page = MarkdownIt().parse((REPOSITORY / "docs/plugins.md").read_text())
    blocks = {block.info: block.content for block in page if block.type == "fence"}
    assert blocks["toml"] in (source / "pyproject.toml").read_text()
    project.write("recipes/packed.yaml", blocks["yaml"] + "  onnx:\n")
    printed = [project.run(*shlex.split(line)).ok().out for line in blocks["sh"].splitlines()]

    assert project.manifest("packed")["targets"]["example"]["verified"] == "executed"
    assert "float32[1,3,2,4]" in printed[1].replace(" ", "")
    np.testing.assert_allclose(
        np.load(project.root / "outputs.npz")["y"], x * np.reshape([1, 2, 3], (3, 1, 1))
    )
    assert "How hard to compress." in project.cli("schema").ok().out
    with (site / "modelbuild_example/__init__.py").open("a") as code:
        code.write("EDITED = True\n")
    assert project.build("packed").ok().built == {"packed:example"}


def test_the_core_gives_each_target_what_it_needs_and_checks_it(project, plugins):
    project.write(
        "recipes/net.yaml",
        """
        source: {copied: net.onnx}
        preprocess:
          x: {feed: {color: BGR, dtype: uint8}, model: {color: RGB}, divide: 2, mean: [1, 2, 3], std: 4}
        targets:
          folder:
          numbers:
          onnx: {feed: {color: RGB, layout: NHWC, dtype: float32}, tolerance: 0.002}
        """,
    )
    project.build("net").ok()
    manifest = project.manifest("net")
    folder, numbers, onnx = manifest["targets"].values()

    assert (folder["verified"], folder["files"], folder["cost"]["sram"]) == (
        "indirect",
        ["net.pkg/deep/graph"],
        7,
    )
    assert folder["inputs"] == [
        {"name": "x", "dtype": "uint8", "shape": ["N", 3, 2, 4], "color": "BGR"},
    ]
    assert (numbers["verified"], numbers["files"]) == ("executed", ["net.example", "net.json"])
    assert json.loads(project.artifact("net", "net.json").read_text()) == {
        "x": {"mean": [6, 4, 2], "std": [8], "layout": "NCHW"}
    }
    assert onnx["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": ["N", 2, 4, 3], "color": "RGB", "layout": "NHWC"}
    ]
    assert onnx["cost"]["bytes"] == project.artifact("net", "net.onnx").stat().st_size
    assert manifest["verification"]["onnx"]["tolerance"] == 0.002

    np.save(project.root / "x.npy", np.full((2, 4, 3), 10, "float32"))
    project.cli("run", "net", "x.npy", "--target", "onnx", "-o", "y.npz").ok()
    np.testing.assert_allclose(np.load(project.root / "y.npz")["y"][0, :, 0, 0], [1, 1.5, 1.5])

    project.edit("recipes/net.yaml", "targets:", "verify: {require: emulated}\ntargets:")
    project.build("net").fails("verify.require", "the check of folder is `indirect`")


def test_no_target_can_skip_the_check_and_a_broken_plugin_stops_only_its_users(project, plugins):
    for target in ("wrong", "broken", "onnx", "exampel"):
        project.write(f"recipes/{target}.yaml", f"source: {{onnx: net.onnx}}\ntargets: {{{target}: }}")
    run = project.build("--continue")
    run.fails('changes the output "y"', "no_such_module:Target cannot be loaded", "Closest: example")
    assert set(project.artifacts()) == {
        f"onnx/{file}" for file in ("onnx.onnx", "manifest.json", "report.html")
    }


@pytest.mark.slow
def test_a_plugin_brings_its_own_toolchain(project, plugins, site, tmp_path):
    """Its environment is this Python, put where the toolchain would be installed."""
    folder = site / "modelbuild_example/toolchain"
    folder.mkdir()
    (folder / "toolchain.toml").write_text(
        'name = "own"\npurpose = "Ours"\ntools = []\nconda = []\npypi = []'
    )
    (folder / "linux-64.json").write_text('{"conda": {}, "pypi": {}}')
    (folder / "greet.py").write_text("def main(request):\n    return {'said': 'first'}\n")
    project.env["MODELBUILD_TOOLCHAINS"] = str(tmp_path / "toolchains")
    find = "from modelbuild.engine.toolchains.catalog import Toolchain; print(Toolchain('own').prefix)"
    prefix = Path(project.run("python", "-c", find).ok().out.strip())
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/python").symlink_to(sys.executable)
    (prefix / "modelbuild-installed").write_text(str(prefix))

    project.write("recipes/net.yaml", "source: {onnx: net.onnx}\ntargets: {tooled: }")
    assert "first, verified" in project.build().ok().out
    (folder / "greet.py").write_text("def main(request):\n    return {'said': 'second'}\n")
    assert "second, verified" in project.build().ok().out


def test_a_recipe_imports_only_the_plugins_that_it_names():
    program = """
import sys
from modelbuild.recipe import load, planner
planner.plan("net", load.validate({"source": {"onnx": "net.onnx"}, "targets": {"onnx": None, "myriad": False}}))
print(*sorted({".".join(name.split(".")[1:3]) for name in sys.modules if name.startswith(("modelbuild.targets.", "modelbuild.sources."))}))
"""  # noqa: E501
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["sources.export", "sources.onnx", "targets.onnx"]
