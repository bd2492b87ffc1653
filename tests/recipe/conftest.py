import pytest

from modelbuild.recipe.catalog import Catalog
from modelbuild.recipe.load import load


class Recipes:
    """A project's recipes, read in this process."""

    def __init__(self, project):
        self._project = project

    def write(self, name, text):
        self._project.write(f"recipes/{name}.yaml", text)

    def catalog(self):
        return Catalog(self._project.root / "cache")

    def load(self, name):
        catalog = self.catalog()
        (entry,) = catalog.select([name])
        return load(entry, catalog).recipe

    def of(self, text):
        self.write("net", text)
        return self.load("net")


@pytest.fixture
def recipes(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Recipes(project)
