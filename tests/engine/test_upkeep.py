"""`modelbuild cache`."""

import hashlib
import os
import shutil

import pytest
import tiny


def objects(project):
    return {path.name for path in project.root.glob("cache/objects/*/*")}


@pytest.mark.slow
def test_gc_removes_by_age_or_size_and_keeps_what_the_recipes_need(project):
    tiny.add(project).build().ok()
    old = objects(project)
    project.onnx("recipes/net.onnx", tiny.model(3))
    project.build().ok()
    everything = objects(project)
    assert "Removed 0 records and 0 files" in project.cli("cache", "gc").ok().out
    assert "Would remove 5 records" in project.cli("cache", "gc", "--max-size", "0", "--dry-run").ok().out
    assert objects(project) == everything

    for path in project.root.glob("cache/[or]*/*/*"):
        os.utime(path, (0, 0))
    assert "Removed 5 records" in project.cli("cache", "gc", "--older-than", "7d").ok().out
    assert everything - old <= objects(project) < everything
    shutil.rmtree(project.root / "cache/state")
    project.cli("cache", "gc", "--max-size", "0").ok()
    assert not project.build().ok().built
    assert "5 records" in project.cli("cache", "info").ok().out
    project.cli("cache", "gc", "--max-size", "big").fails("such as 500MB")


def test_an_added_file_serves_a_pinned_url_offline_and_verify_finds_damage(project, web):
    file = tiny.add(project).root / "recipes/net.onnx"
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    project.write(
        "recipes/net.yaml",
        tiny.PLAIN.replace("net.onnx", f"{{url: '{web.url}/net.onnx', sha256: {digest.upper()}}}"),
    )
    assert digest in project.cli("cache", "add", "recipes/net.onnx").ok().out
    project.cli("cache", "gc", "--max-size", "0").ok()
    project.build("--offline").ok()
    assert not web.asked

    stored = next(project.root.glob(f"cache/objects/*/{digest}"))
    stored.chmod(0o644)
    stored.write_text("damaged")
    project.cli("cache", "verify").fails(digest[:12], "--remove")
    project.cli("cache", "verify", "--remove").ok()
    assert digest not in objects(project)
