"""The shared cache."""

import hashlib
import json
import shutil
import subprocess

import pytest
import servers
import tiny
from projects import Project

from modelbuild.engine.store.records import Record

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def colleague(tmp_path_factory):
    """Built first, and shared afterwards."""
    project = tiny.add(Project(tmp_path_factory.mktemp("colleague") / "project"))
    tiny.add_code(project, "def make():\n    return model(7)\n", "coded").build().ok()
    assert not project.build("--remote", project.root.with_name("remote")).ok().built
    return project


@pytest.fixture
def clone(project, colleague, web):
    shutil.copytree(colleague.root / "recipes", project.root / "recipes", dirs_exist_ok=True)
    shutil.copy(colleague.root / "maker.py", project.root)
    shutil.copytree(colleague.root.with_name("remote"), web.folder, dirs_exist_ok=True)
    return project


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_fresh_clone_builds_nothing_and_fetches_only_the_artifacts(clone, colleague, web):
    clone.env = {"MODELBUILD_REMOTE": web.url}
    assert set(clone.build().ok().status.values()) == {"cached"}
    assert clone.artifacts() == colleague.artifacts()
    fetched = {path.rpartition("/")[2] for path in web.asked if "objects" in path}
    assert fetched == {
        hashlib.sha256(data).hexdigest() for path, data in clone.artifacts().items() if path.endswith(".onnx")
    }

    clone.env = {}
    (clone.root / "recipes/net.onnx").touch()
    assert not clone.build().ok().built
    clone.edit("recipes/net.yaml", "[1, 2, 3]", "[1, 2, 4]")
    assert "net:surgery" not in clone.build("--remote", web.url).ok().built


def test_read_only_writes_nothing(clone, web):
    before = listing(web.folder)
    clone.edit("recipes/net.yaml", "[1, 2, 3]", "[1, 2, 4]")
    run = clone.build("net", "--remote", web.folder, "--remote-read-only").ok()
    assert (run.status["net:surgery"], run.status["net:onnx"]) == ("cached", "built")
    assert listing(web.folder) == before


@pytest.mark.parametrize("kind", ["objects", "records"])
def test_a_damaged_entry_costs_a_warning_and_a_build_which_mends_it(clone, colleague, web, kind):
    for file in web.folder.glob(f"{kind}/*/*"):
        file.write_bytes(bytes(file.stat().st_size))
    run = clone.build("net", "--remote", web.folder).ok()
    assert "damaged" in run.out and "net:onnx" in run.built
    assert (
        clone.artifact("net", "net.onnx").read_bytes() == colleague.artifact("net", "net.onnx").read_bytes()
    )
    shutil.rmtree(clone.root / "cache")
    assert not clone.build("net", "--remote", web.folder).ok().built


def test_a_record_can_write_nowhere_outside_the_store(clone, web):
    for file in web.folder.glob("records/*/*"):
        record = json.loads(file.read_bytes())
        files = {f"../../../../../../escaped.{name}": digest for name, digest in record["files"].items()}
        file.write_bytes(Record(record["key"], files, record["data"]).encode())
    assert "outside its folder" in clone.build("net", "--remote", web.url).ok().out
    assert not list(clone.root.parent.rglob("escaped*"))


def test_a_remote_that_is_down_costs_one_warning_with_no_credential(clone):
    (port,) = servers.free_ports(1)
    run = clone.build("net", "--remote", f"http://me:hunter2@127.0.0.1:{port}/cache").ok()
    assert run.out.count("warning: cannot read the shared cache") == 1
    assert "hunter2" not in run.out
    assert not any(b"hunter2" in file.read_bytes() for file in clone.root.rglob("*") if file.is_file())


@pytest.fixture
def s3(tmp_path):
    if not shutil.which("weed"):
        pytest.skip("needs seaweedfs")
    import s3fs

    ports = iter(servers.free_ports(8))
    flags = {
        f"-{part}.port{kind}": next(ports)
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    identity = {
        "name": "ci",
        "credentials": [{"accessKey": "key", "secretKey": "hunter2"}],
        "actions": ["Admin"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        "weed",
        "server",
        "-s3",
        f"-dir={tmp_path}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-s3.config={tmp_path}/s3.json",
    ]
    command += [
        "-master.volumeSizeLimitMB=16",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        *(f"{flag}={port}" for flag, port in flags.items()),
    ]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    endpoint = f"http://127.0.0.1:{flags['-s3.port']}"
    files = s3fs.S3FileSystem(key="key", secret="hunter2", endpoint_url=endpoint)

    def has_bucket():
        assert server.poll() is None
        try:
            files.mkdirs("bucket", exist_ok=True)
            files.pipe("bucket/ready", b"x" * 10_000)
        except Exception:
            return False
        return True

    try:
        servers.wait_for(has_bucket)
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "hunter2",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()


def test_a_blob_comes_back_from_s3_with_no_step_built_and_no_toolchain(project, s3, tmp_path):
    tiny.add(project, recipe=tiny.RECIPE + "  myriad: {}\n")
    project.env = s3 | {"MODELBUILD_REMOTE": "s3://bucket/team"}
    assert "shared cache" not in project.build().ok().out
    before = project.artifacts()
    for folder in ("cache", "artifacts"):
        shutil.rmtree(project.root / folder)
    project.env["MODELBUILD_TOOLCHAINS"] = str(tmp_path / "toolchains")
    assert not project.build().ok().built
    assert project.artifacts() == before
    assert not (tmp_path / "toolchains").exists()

    project.edit("recipes/net.yaml", "  myriad: {}\n", "")
    project.edit("recipes/net.yaml", "[1, 2, 3]", "[1, 2, 4]")
    project.env["AWS_SECRET_ACCESS_KEY"] = "wrong-hunter"
    out = project.build().ok().out
    assert "cannot read the shared cache" in out and "hunter" not in out
