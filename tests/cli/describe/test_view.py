import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest


@pytest.fixture
def viewer(save, tmp_path):
    """The address that a running `modelbuild view` prints."""
    (tmp_path / "secret.txt").write_text("beside the model")
    # A job in the background inherits an ignored SIGINT.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += "from modelbuild.cli.main import main; main()"
    command = [sys.executable, "-c", code, "view", save(name="a <b>.onnx"), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield urlsplit(re.search(r"http://\S+", process.stdout.readline())[0])
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def get(address, path):
    connection = HTTPConnection(address.hostname, address.port)
    connection.request("GET", path)
    return connection.getresponse()


def test_netron_gets_the_model_and_nothing_else(viewer, tmp_path):
    assert viewer.hostname == "127.0.0.1"
    response = get(viewer, viewer.path)
    page = response.read().decode()
    assert "<title>Netron" in page
    assert response.headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert re.findall(r'name="version" content="(.*?)"', page) == ["0.0.0"]
    assert "<b>.onnx" not in page
    model = re.search(r'name="file" content="(.*?)"', page)[1]
    assert get(viewer, viewer.path + model).read() == (tmp_path / "a <b>.onnx").read_bytes()
    assert get(viewer, f"{viewer.path}index.js").headers["Content-Type"].endswith("javascript")
    for path in ("/", f"/{model}", f"{viewer.path}data/secret.txt", f"{viewer.path}../secret.txt"):
        assert get(viewer, path).status == 404


def test_a_port_in_use_is_one_line(cli, save):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("view", save(), "--no-browser", "--port", taken.getsockname()[1])
    assert "Give another --port" in result.stderr


def test_a_blob_points_to_its_ir(cli, tmp_path):
    (tmp_path / "a.blob").touch()
    assert "keep_ir" in cli("view", tmp_path / "a.blob", "--no-browser").stderr
