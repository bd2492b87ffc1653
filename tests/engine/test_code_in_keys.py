"""A step's key covers the code that implements it, the tools that this uses, and no other."""

import ast
import functools
import shutil
import sys
from types import SimpleNamespace

import pytest

from modelbuild.api import lazy
from modelbuild.api.step import Step
from modelbuild.engine.build.action import Action
from modelbuild.engine.execute import environment, imports
from modelbuild.engine.toolchains import catalog

STEPS = ("edit.surgery.run", "targets.myriad.compiler", "sources.onnx.source")


def forget():
    for module in (imports, environment):
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()


@pytest.fixture(autouse=True)
def no_memory():
    forget()
    yield
    forget()


def described(module, **fields):
    """What the key of a step of that module is the digest of."""
    forget()
    step = Step("step", SimpleNamespace(__module__=module, __name__="run"), (), **fields)
    return Action("net:step", step, dict, None, None, print, None)._describe({})


@pytest.mark.parametrize(
    ("file", "redone"),
    [
        ("targets/myriad/compiler.py", {"targets.myriad.compiler"}),
        ("edit/surgery/steps/rename.py", {"edit.surgery.run"}),
        ("graph/files.py", set(STEPS)),
        ("engine/build/console.py", set()),
    ],
)
def test_an_edit_to_our_code_changes_the_keys_of_the_steps_that_use_it(tmp_path, monkeypatch, file, redone):
    shutil.copytree(imports.ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(imports, "ROOT", tmp_path / "copy")
    before = {step: described(f"modelbuild.{step}") for step in STEPS}
    with (imports.ROOT / file).open("a") as source:
        source.write("EDITED = True\n")
    assert {step for step in STEPS if described(f"modelbuild.{step}") != before[step]} == redone


@pytest.mark.parametrize("name", catalog.names())
def test_each_pin_and_script_of_a_toolchain_is_in_the_key(tmp_path, monkeypatch, name):
    folder = shutil.copytree(catalog.Toolchain(name).folder, tmp_path / "toolchain")
    monkeypatch.setattr(catalog.Toolchain, "folder", folder)
    keys = [described("modelbuild.api.step", toolchains=(name,))]
    for file in folder.glob("*.*"):
        file.write_text(file.read_text() + "\n")
        keys.append(described("modelbuild.api.step", toolchains=(name,)))
    assert len(set(map(str, keys))) == len(keys) > 3


def test_every_library_that_a_module_imports_is_a_tool_of_its_steps():
    """By Python's own parser, so an import that is written in a new way cannot slip past."""
    tools_of = functools.cache(lambda module: set(environment.describe([module], (), ())["tools"]))
    for file in imports.ROOT.rglob("*.py"):
        parts = file.relative_to(imports.ROOT.parent).with_suffix("").parts
        if parts[1] in ("api", "cli", "engine") or "toolchain" in parts:
            continue
        libraries = set()
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                libraries |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module == lazy.__name__:
                libraries |= {vars(lazy)[alias.name]._name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                libraries.add(node.module)
        tops = {name.partition(".")[0] for name in libraries} - sys.stdlib_module_names
        for top in tops - {"modelbuild", *environment.PLUMBING.split()}:
            wanted = set(map(environment._canonical, environment._distributions(top)))
            assert wanted <= tools_of(".".join(parts).removesuffix(".__init__")), file


def test_the_tools_are_those_of_the_modules_that_the_step_reaches():
    assert {"onnx", "onnxsim", "onnxruntime"} <= described("modelbuild.check.int8.qdq")["tools"].keys()
    assert not described("modelbuild.api.step")["tools"]
    assert "onnx" in described("modelbuild.api.step", modules=("modelbuild.graph.files",))["tools"]


def test_a_plugin_counts_whole_and_brings_only_what_it_imports(tmp_path, monkeypatch):
    files = {
        "chip/__init__.py": "",
        "chip/target.py": "from modelbuild.api import Step\nfrom . import tables\nimport os, PIL\n",
        "chip/tables.py": "def table():\n    import chip_common\n",
        "chip/data/costs.csv": "1",
        "chip/toolchain/compile.py": "import torch\n",
        "chip_common.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    before = described("chip.target")
    assert set(before["tools"]) == {"pillow"}
    assert len(imports.code_of(("chip.target",)).ours) < 5
    for name, text in files.items():
        (tmp_path / name).write_text(text + "# edited")
        assert before != (before := described("chip.target")), name
    (tmp_path / "chip/__pycache__").mkdir()
    (tmp_path / "chip/__pycache__/target.pyc").touch()
    assert described("chip.target") == before
    assert described("modelbuild.api.step", modules=("chip.target",))["plugins"] == before["plugins"]
