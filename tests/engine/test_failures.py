"""A failure is one short message, a non-zero exit, and nothing half-written."""

import hashlib
import platform
import resource
import shutil
import subprocess

import pytest
import tiny
from projects import PROGRAMS

MISTAKES = {
    "missing": (
        "source: {onnx: nett.onnx}",
        "missing:source",
        "there is no file recipes/nett.onnx",
        "net.onnx",
    ),
    "hash": (f"source:\n  onnx: {{url: net.onnx, sha256: {'a' * 64}}}", "hash.yaml:2", "has the SHA-256"),
    "lfs": ("source: {onnx: lfs.onnx}", "lfs.onnx is not an ONNX model: it is a Git LFS pointer"),
    "page": ("source: {onnx: page.onnx}", "it is an HTML page"),
    "cut": ("source: {onnx: cut.onnx}", "cut.onnx is not an ONNX model: it is truncated"),
    "typo": (
        "source: {onnx: net.onnx}\ntragets:",
        'typo.yaml:2: tragets: unknown key "tragets". Closest: targets',
    ),
    "means": (
        "source: {onnx: net.onnx}\npreprocess:\n  image:\n    mean: [1, 2]",
        "means.yaml:4",
        "has 2 numbers",
    ),
    "input": ("source: {onnx: net.onnx}\npreprocess:\n  imgae: {}", "input.yaml:3", "Closest: image"),
    "list": (tiny.PLAIN, '"list" is reserved'),
}


def test_mistakes_get_one_message_each_while_the_other_recipes_build(project):
    tiny.add(project, "zebra", tiny.PLAIN)
    project.write("recipes/lfs.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    project.write("recipes/page.onnx", "<!DOCTYPE html><html></html>")
    project.write("recipes/cut.onnx", (project.root / "recipes/net.onnx").read_bytes()[:60])
    for name, (recipe, *_) in MISTAKES.items():
        project.write(f"recipes/{name}.yaml", recipe)
    run = project.build().fails(*(word for _, *words in MISTAKES.values() for word in words))
    assert run.out.count("has 2 numbers") == 1
    assert {task.partition(":")[0] for task, status in run.status.items() if status == "failed"} == set(
        MISTAKES
    )
    assert {path.split("/")[0] for path in project.artifacts()} == {"zebra"}
    assert not list(project.root.glob("cache/tmp/*"))


def test_an_error_in_project_code_shows_its_lines_only_and_keeps_the_last_artifacts(project):
    tiny.add_code(project, "import json\ndef make():\n    return model(json.loads('2'))\n").build().ok()
    before = project.artifacts()
    project.edit("recipes/code/net.py", "'2'", "'{'")
    for _ in range(2):
        run = project.build().fails(
            "net:source  failed", "JSONDecodeError", "recipes/code/net.py:4, in make: return model"
        )
    assert "decoder.py" not in run.out and "modelbuild/" not in run.out
    assert project.artifacts() == before


def test_continue_goes_on_after_a_failure_that_is_no_mistake_in_a_recipe(project):
    unrunnable = (
        tiny.model().replace("Identity(image)", "Log(image)").replace("Mul(same, factor)", "Sub(same, same)")
    )
    project.onnx(
        "recipes/nan.onnx",
        unrunnable.replace("Log(image)", "Div(zero, zero)").replace(
            "same = ", "zero = Sub(image, image)\nsame = "
        ),
    )
    project.write("recipes/a.yaml", tiny.PLAIN.replace("net.onnx", "nan.onnx"))
    tiny.add(project, "b", tiny.PLAIN)
    project.build("-n", "1", "a", "b").fails("a:onnx  failed", "cannot be verified")
    assert not project.artifacts()
    project.build("-n", "1", "a", "b", "--continue").fails()
    assert project.artifact("b", "b.onnx").exists()


def test_a_mismatch_fails_the_build_and_leaves_the_last_good_artifacts(project):
    tiny.add(project, recipe=tiny.PLAIN).build().ok()
    before = project.artifacts()
    project.onnx("recipes/net.onnx", tiny.model(1e6))  # beyond FP16
    project.edit("recipes/net.yaml", "onnx: }", "onnx: {precision: fp16}}")
    project.build().fails("net:onnx  failed", 'changes the output "y"', "FP16")
    assert project.artifacts() == before


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("os.kill(os.getpid(), 9)", "want of memory"),
        ("os.kill(os.getpid(), 9) if os.fork() else time.sleep(600)", "want of memory"),
        ("os.abort()", "crashed (Aborted) before it had a result. It was in net.py:5."),
        ("os._exit(0)", "exited with code 0"),
        ("exit(0)", "SystemExit"),
    ],
)
def test_a_worker_that_ends_is_a_failure(project, ending, words):
    tiny.add_code(
        project, f"import os, time\ndef make():\n    print('last words')\n    {ending}\n"
    ).build().fails("net:source  failed", words, "cache/logs/net.source.log")
    assert "last words" in (project.root / "cache/logs/net.source.log").read_text()


@pytest.mark.slow
def test_a_download_cut_short_is_not_kept(project, web):
    file = tiny.add(project).root / "recipes/net.onnx"
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    file.rename(web.folder / "net.onnx")
    url = web.url.replace("//", "//me:hunter2@") + "/net.onnx"
    project.write("recipes/net.yaml", tiny.PLAIN.replace("net.onnx", f"{{url: '{url}', sha256: {digest}}}"))
    web.cuts_short = True
    assert "hunter2" not in project.build().fails("cannot download", "cut short").out
    assert not list(project.root.glob("cache/objects/*/*"))
    web.cuts_short = False
    project.build("--offline").fails("offline", "modelbuild cache add")
    project.build().ok()
    assert not any(b"hunter2" in data for data in project.artifacts().values())
    assert not any(b"hunter2" in file.read_bytes() for file in project.root.glob("cache/*/*/*"))


@pytest.mark.slow
def test_a_disk_that_takes_no_more_loses_nothing(project):
    tiny.add_code(project, "def make():\n    return model(2)\n").build().ok()
    before = project.artifacts()
    big = "def make():\n    made = model(3)\n    made.doc_string = 'x' * 10**6\n    return made\n"
    tiny.add_code(project, big)
    run = project.build(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)))
    run.fails("net:source  failed", "File too large")
    assert project.artifacts() == before
    project.build().ok()
    assert tiny.factor(project) == 3


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs setpriv, so that root too obeys permissions")
def test_a_read_only_store_is_named(project):
    tiny.add(project, recipe=tiny.PLAIN).build().ok()
    before = project.artifacts()
    project.onnx("recipes/net.onnx", tiny.model(3))
    subprocess.run(["chmod", "-R", "a-w", project.root / "cache"], check=True)
    is_root = (project.root / "cache").stat().st_uid == 0
    command = [shutil.which("setpriv"), *["--bounding-set=-dac_override"] * is_root, PROGRAMS / "doit"]
    project.run(*command).fails("cannot write to the store", "MODELBUILD_CACHE")
    subprocess.run(["chmod", "-R", "u+w", project.root / "cache"], check=True)
    assert project.artifacts() == before


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("setarch"), reason="needs setarch")
def test_where_the_compiler_cannot_be_installed_the_other_targets_build(project):
    tiny.add(project, recipe=tiny.PLAIN.replace("onnx: }", "onnx: , myriad: }"))
    run = project.run(shutil.which("setarch"), "i686", PROGRAMS / "doit").fails(
        "net:myriad  failed", "Linux x86-64"
    )
    assert run.out.count("cannot be installed") == 1
    assert set(project.manifest("net")["artifacts"]) == {"net.onnx"}
