"""Downloads and the shared cache, against servers that misbehave."""

import contextlib

import pytest

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import filesystems
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.downloads import Downloads
from modelbuild.engine.store.local import Store
from modelbuild.engine.store.records import Record, record_path
from modelbuild.engine.store.remote import Remote


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(filesystems, "PAUSES", (0,) * len(filesystems.PAUSES))
    yield (store := Store(tmp_path / "cache", Digests(), print))
    store.close()


def downloads(store, offline=False):
    """Those of a new build."""
    return Downloads(Cache(store, None), offline, update=False)


def get(store, url, offline=False):
    return store.object(downloads(store, offline).digest(url, print)).read_text()


def test_a_signed_url_and_its_redirect_are_sent_as_written(store, web):
    (web.folder / "my model").write_text("weights")
    query = "?Credential=a%2Fb%2fc&Signature=x%3D%7E%2B+y::z&type=a%3Bb"
    web.redirects = {f"/first{query}": f"{web.url}/my%20model{query}"}
    assert get(store, f"{web.url}/first{query}") == get(store, f"{web.url}/my model") == "weights"
    assert web.asked == [f"/first{query}", f"/my%20model{query}", "/my%20model"]


@pytest.mark.parametrize(("status", "attempts"), [(503, 4), (429, 4), (500, 4), (403, 1), (404, 1)])
def test_a_busy_server_is_asked_again_and_a_refusal_is_not(store, web, status, attempts):
    (web.folder / "model").write_text("weights")
    web.refusal = lambda path: status
    with pytest.raises(BuildError, match="cannot download"):
        get(store, f"{web.url}/model")
    assert len(web.asked) == attempts
    web.refusal = lambda path: status if len(web.asked) < 2 * attempts else None
    assert get(store, f"{web.url}/model") == "weights"


def test_only_a_download_that_has_built_sticks(store, web):
    url, file = f"{web.url}/model", web.folder / "model"
    file.write_text("\n<!DOCTYPE html>Please log in")
    with pytest.raises(BuildError, match="HTML page"):
        get(store, url)
    file.write_text('{"error": "log in"}')
    get(store, url)
    downloads(store).report(url, builds=False)
    file.write_text("weights")
    assert "error" in get(store, url, offline=True)
    assert get(store, url) == "weights"
    for builds in (True, False):
        downloads(store).report(url, builds)
    file.write_text("other weights")
    assert get(store, url) == "weights"


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_403_for_a_missing_key_or_one_503_leaves_the_shared_cache_on(store, web, monkeypatch, scheme):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "test")
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    record = Record("a" * 64)
    (file := web.folder / "team" / record_path(record.key)).parent.mkdir(parents=True)
    file.write_bytes(record.encode())
    web.refusal = lambda path: 403 if record.key not in path else 503 if len(web.asked) == 2 else None
    warnings = []
    remote = Remote(f"{web.url}/team" if scheme == "http" else "s3://team", True, store, warnings.append)
    assert remote.record("b" * 64) is None
    remote.close()
    assert "403 to every request" in warnings.pop()
    assert remote.record(record.key) == record
    remote.close()
    assert not warnings


@pytest.mark.slow
def test_hugging_face_s_call_to_authenticate_is_passed_on(project, web):
    web.refusal = lambda path: 401
    project.write("recipes/net.yaml", "source: {onnx: 'hf://team/private/net.onnx'}\ntargets: {onnx: }")
    project.env = {"HF_ENDPOINT": web.url, "HF_HOME": str(project.root / "hf"), "HF_TOKEN": ""}
    project.build().fails("authenticate", "HF_TOKEN")


FULL_DISK = """
import errno, os, resource
from modelbuild.cli.main import main

def mkdir(path, *_):
    code = errno.EEXIST if os.path.exists(path) else errno.ENOSPC
    raise OSError(code, os.strerror(code))

os.mkdir = mkdir
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
main()
"""


def test_gc_needs_no_room_on_the_disk(project):
    with contextlib.closing(Store(project.root / "cache", Digests(), print)) as store:
        store.add_bytes(b"old")
    project.run("python", "-c", FULL_DISK, "cache", "gc", "--max-size=0").ok()
    assert not list(project.root.glob("cache/objects/*/*"))
