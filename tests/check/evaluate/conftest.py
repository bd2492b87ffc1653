import json
import tempfile
from pathlib import Path

import pytest
from rectangles import NAMES

from modelbuild.api.step import Job
from modelbuild.check.evaluate import dataset
from modelbuild.check.evaluate.locate import locate
from modelbuild.check.evaluate.options import Evaluate


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Plans and runs the step `dataset`, for the dataset and the step's result."""
    monkeypatch.chdir(tmp_path)

    def read(data, kind="detection", classes=NAMES, **options):
        out, scratch = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
        (scratch / "task.json").write_text(json.dumps({"kind": kind, "classes": classes}))
        section = Evaluate.model_construct(data=str(data), **options)
        step = dataset.step(locate(section), None, section.limit)
        inputs = {name: Path(item.path) if item else scratch for name, item in step.inputs.items()}
        result = dataset.run(Job(step.options, inputs, out, scratch))
        return dataset.Dataset.of(Job({}, inputs | {"dataset": out}, out, scratch)), result

    return read
