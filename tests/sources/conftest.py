import itertools
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

from modelbuild.api.step import File, Found, Job, Result
from modelbuild.graph import files
from modelbuild.graph.run import Session
from modelbuild.recipe.catalog import Catalog
from modelbuild.recipe.project import Planner


@dataclass
class Made:
    result: Result
    found: Found
    folder: Path

    @property
    def model(self):
        return files.load(self.folder)

    def __call__(self, **inputs):
        return Session(self.folder)(inputs)


@pytest.fixture
def source(project, tmp_path, monkeypatch):
    """Runs a recipe's first step in this process, which spares each test an import of torch."""
    monkeypatch.chdir(project.root)
    # An export takes its process for its own.
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlretrieve", urllib.request.urlretrieve)
    if torch := sys.modules.get("torch"):
        monkeypatch.setattr(torch.hub, "download_url_to_file", torch.hub.download_url_to_file)
    numbers = itertools.count()

    def local(address):
        return project.root / address.removeprefix("https://example.org/")

    def run(recipe):
        project.write("recipes/net.yaml", recipe)
        catalog = Catalog(tmp_path)
        step = next(iter(Planner(catalog)(*catalog.all()).plan.steps.values()))
        inputs = {
            name: local(item.path if isinstance(item, File) else item.url)
            for name, item in step.inputs.items()
        }
        out, scratch = (tmp_path / f"{name}{next(numbers)}" for name in ("out", "scratch"))
        out.mkdir()
        scratch.mkdir()
        job = Job(step.options, inputs, out, scratch, project=project.root, download=local)
        return Made(step.function(job), job.found, out)

    return run
