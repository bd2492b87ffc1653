"""These tests need torchvision, timm, Ultralytics and transformers. .ci/run has an environment for them."""

import os
from unittest import mock

import pytest

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")


@pytest.fixture(autouse=True)
def _own_environment():
    """A source's step switches the libraries offline, in what is usually a process of its own."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def bus():
    """A photograph that comes with Ultralytics."""
    return pytest.importorskip("ultralytics.utils").ASSETS / "bus.jpg"
