"""modelbuild.lock and `modelbuild reproduce`."""

import json
import shutil

import onnx
import pytest
import tiny


@pytest.mark.slow
def test_locked_fails_on_each_kind_of_drift_and_names_it(project):
    tiny.add_code(project, "def make():\n    return model(2)\n")
    project.build("--locked").fails("needs modelbuild.lock")
    project.cli("lock").ok()
    lock = project.root / "modelbuild.lock"
    text = lock.read_text()
    entry = json.loads(text)["recipes"]["net"]
    assert text == json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n"
    assert {"maker.py", "recipes/code/net.py"} == set(entry["sources"])
    project.build("--locked").ok()
    before = project.artifacts()

    drifts = [
        ("recipes/code/net.py", "model(2)", "model(3)", "sources: recipes/code/net.py is"),
        ("recipes/net.yaml", "onnx: }", "onnx: {precision: fp16}}", "recipe: targets is"),
        ("modelbuild.lock", f'"onnx": "{onnx.__version__}"', '"onnx": "0.1"', "locked as 0.1"),
        ("modelbuild.lock", entry["artifacts"]["net.onnx"], "0" * 64, "artifacts: net.onnx is"),
        ("modelbuild.lock", '"net": {', '"gone": {', "does not have this recipe"),
        ("modelbuild.lock", '"format": 1', '"format": 2', "Upgrade modelbuild"),
        ("modelbuild.lock", '"format": 1', "<<<<<<< ours", "is damaged"),
    ]
    for file, old, new, words in drifts:
        project.edit(file, old, new)
        project.build("--locked").fails(words)
        assert project.artifacts() == before
        project.edit(file, new, old)
    project.build("--locked").ok()


@pytest.mark.slow
def test_an_unpinned_url_warns_is_locked_and_moves_only_on_update(project, web):
    def serve(factor):
        (web.folder / "net.onnx").write_bytes(onnx.parser.parse_model(tiny.model(factor)).SerializeToString())

    serve(2)
    project.write("recipes/net.yaml", tiny.PLAIN.replace("net.onnx", f"'{web.url}/net.onnx'"))
    run = project.build().ok()
    assert "is not pinned" in run.out and project.manifest("net")["sources"][f"{web.url}/net.onnx"] in run.out
    serve(3)
    project.cli("lock").ok()
    assert "not pinned" not in project.build("--rebuild").ok().out
    assert tiny.factor(project) == 2

    shutil.rmtree(project.root / "cache")
    project.build("--locked").fails("has the SHA-256", "modelbuild lock --update")
    assert "changed net" in project.cli("lock", "--update").ok().out
    project.build("--locked").ok()
    assert tiny.factor(project) == 3


@pytest.mark.slow
def test_reproduce_names_the_first_step_whose_bytes_differ(project):
    tiny.add(project, "steady")
    tiny.add_code(
        project, "import os\ndef make():\n    return model(int.from_bytes(os.urandom(2)))\n", "shaky"
    )
    project.build().ok()
    before = project.artifacts()
    project.cli("reproduce").fails(
        "steady: reproduced", "shaky: the first step that differs is source, in model.onnx"
    )
    assert project.artifacts() == before
    assert not project.build().ok().built

    project.edit(
        "artifacts/steady/manifest.json",
        project.manifest("steady")["artifacts"]["steady.onnx"]["sha256"],
        "0" * 64,
    )
    project.cli("reproduce", "steady").fails("artifacts/steady/manifest.json has other bytes")
