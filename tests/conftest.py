import compileall
import os
from pathlib import Path

import pytest
import servers
from hypothesis import settings
from projects import REPOSITORY, Project

import modelbuild  # noqa: F401  (switches the tools' telemetry off before any is imported)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in ("MODELBUILD_CACHE", "MODELBUILD_REMOTE", "MODELBUILD_REMOTE_READ_ONLY"):
    os.environ.pop(name, None)

# Under PYTHONDONTWRITEBYTECODE, each of the thousands of processes would compile the package anew.
compileall.compile_dir(REPOSITORY / "modelbuild", quiet=1)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def shared():
    """A folder of outside models and photographs, which the repository does not hold."""
    folder = Path(os.environ.get("MODELBUILD_TEST_DATA") or REPOSITORY.parent / "shared")
    if not (folder / "cases").is_dir():
        pytest.skip("needs outside test data: set MODELBUILD_TEST_DATA")
    return folder


@pytest.fixture
def web(tmp_path):
    with servers.web(tmp_path / "www") as server:
        yield server
