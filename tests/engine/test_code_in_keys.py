"""A step's key covers the code that implements it, and no other."""

import shutil

import pytest

from modelbuild.engine.execute import environment

STEPS = ("edit.surgery.run", "targets.myriad.legalize", "edit.preprocess.step", "sources.onnx.source")


@pytest.fixture
def digests(tmp_path, monkeypatch):
    shutil.copytree(environment.ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(environment, "ROOT", tmp_path / "copy")

    def forget():
        environment.code_digest.cache_clear()
        environment._scan.cache_clear()

    def take():
        forget()
        return {step: environment.code_digest(f"modelbuild.{step}") for step in STEPS}

    yield take
    forget()


@pytest.mark.parametrize(
    ("file", "redone"),
    [
        ("targets/myriad/rewrites/linear.py", {"targets.myriad.legalize"}),
        ("edit/surgery/steps/rename.py", {"edit.surgery.run"}),
        (
            "graph/opsets/rules/pools.py",
            {"edit.surgery.run", "targets.myriad.legalize", "edit.preprocess.step"},
        ),
        ("graph/files.py", set(STEPS)),
        ("engine/build/console.py", set()),
    ],
)
def test_an_edit_to_our_code_changes_the_keys_of_the_steps_that_use_it(digests, file, redone):
    before = digests()
    with (environment.ROOT / file).open("a") as source:
        source.write("EDITED = True\n")
    assert {step for step, digest in digests().items() if digest != before[step]} == redone
