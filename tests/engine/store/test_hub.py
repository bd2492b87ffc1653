"""Looking models up on the Hugging Face hub, whose client is replaced here."""

from types import SimpleNamespace

import huggingface_hub
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.hub import Hub
from modelbuild.engine.store.local import Store

URL = "hf://owner/net"


@pytest.fixture
def cache(tmp_path):
    store = Store(tmp_path, Digests(), print)
    yield Cache(store, None)
    store.close()


@pytest.fixture
def publish(monkeypatch):
    def publish(commit, *names):
        info = SimpleNamespace(sha=commit, siblings=[SimpleNamespace(rfilename=name) for name in names])
        monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)

    return publish


def test_a_branch_stays_at_its_commit_until_an_update(cache, publish):
    publish(
        "a" * 40, "README.md", "config.json", "pytorch_model.bin", "model.safetensors", "onnx/config.json"
    )
    first = ("a" * 40, ["config.json", "model.safetensors"])
    assert Hub(cache, offline=False, update=False).revision(URL, "main") == first

    publish("b" * 40, "preprocessor_config.json", "pytorch_model.bin")
    assert Hub(cache, offline=False, update=False).revision(URL, "main") == first
    moved = Hub(cache, offline=False, update=True).revision(URL, "main")
    assert moved == ("b" * 40, ["preprocessor_config.json", "pytorch_model.bin"])
    assert Hub(cache, offline=True, update=False).revision(URL, "a" * 40) == first


def test_what_cannot_be_had_is_named(cache, publish):
    with pytest.raises(BuildError, match="the build is offline"):
        Hub(cache, offline=True, update=False).revision(URL, "main")
    publish("a" * 40, "config.json", "tf_model.h5")
    with pytest.raises(BuildError, match=r"neither model\.safetensors"):
        Hub(cache, offline=False, update=False).revision(URL, "main")
