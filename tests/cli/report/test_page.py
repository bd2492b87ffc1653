import html
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image
from projects import Project

from modelbuild.cli.report import page, plot

HOSTILE = "<script>'\""
RECIPE = """
description: <b>not bold</b>
source: {onnx: net.onnx}
preprocess:
  image:
    feed: {color: BGR, layout: NHWC, dtype: uint8}
    model: {color: RGB, layout: NCHW}
    mean: [10, 20, 30]
targets: {onnx: {}, openvino: {precision: fp32}}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The artifacts of a model that gives back its image, and has a second input with a hostile name."""
    project = Project(tmp_path_factory.mktemp("report") / "project")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 13]>
        g (float[1,3,4,6] image, float[1] extra) => (float[1,3,4,6] y) { y = Add(image, extra) }""")
    model.graph.input[1].name = model.graph.node[0].input[1] = HOSTILE
    project.write("recipes/net.onnx", model.SerializeToString())
    project.write("recipes/net.yaml", RECIPE)
    project.build().ok()
    return project.artifact("net", "")


@pytest.fixture
def manifest(built):
    return json.loads((built / "manifest.json").read_bytes())


def snippets(text):
    return [html.unescape(code) for code in re.findall(r'<pre class="snippet">(.*?)</pre>', text, re.S)]


def run(code, monkeypatch, folder):
    monkeypatch.chdir(folder)
    Image.new("RGB", (12, 9), (51, 102, 255)).save("photo.jpg", "PNG")
    exec(code, names := {})
    return names


def test_the_published_page_is_made_from_the_manifest_alone(built, manifest):
    text = (built / "report.html").read_text(encoding="utf-8")
    assert text == page.render(manifest)
    assert all(artifact["sha256"] in text for artifact in manifest["artifacts"].values())
    assert "BGR pixels, NHWC, 0 to 255" in text


def test_the_page_fetches_nothing_and_names_stay_text(manifest):
    text = page.render(manifest)
    assert not re.search(r"<script|<b>not|<link|<img|src=|url\(|https?://", text)
    assert "&lt;script&gt;" in text
    assert set(re.findall(r'href="\./(.*?)"', text)) == set(manifest["artifacts"])


def test_each_snippet_feeds_its_artifact_what_the_network_expects(built, manifest, monkeypatch, tmp_path):
    for file in manifest["artifacts"]:
        (tmp_path / file).write_bytes((built / file).read_bytes())
    programs = snippets(page.render(manifest))
    assert len(programs) == 2
    for code in programs:
        result = run(code, monkeypatch, tmp_path)["outputs"][0]
        np.testing.assert_array_equal(result[0, :, 2, 3], [51 - 10, 102 - 20, 255 - 30])


@pytest.mark.parametrize(
    ("port", "task", "pixel"),
    [
        ({"shape": [2, 3, "h", "w"]}, None, [51, 102, 255]),
        ({"range": [0, 1]}, None, [0.2, 0.4, 1]),
        ({"range": [-1, 1]}, None, [-0.6, -0.2, 1]),
        ({"color": "BGR", "shape": [3, 4, 6]}, None, [255, 102, 51]),
        ({"color": "GRAY", "shape": ["n", 1, 4, 6]}, None, [104.193]),
        ({"dtype": "int8", "scale": 1.0, "zero_point": -128}, None, [-77, -26, 127]),
        ({"shape": [1, 2, 1, 1]}, None, [0, 0]),
        ({"shape": [1, 3, 8, 4]}, {"resize": "letterbox", "pad_color": [114]}, [114] * 3),
        ({}, {"resize": "crop", "crop_ratio": 0.875, "interpolation": "bicubic"}, [51, 102, 255]),
    ],
)
def test_the_snippet_follows_the_port_and_the_task(manifest, monkeypatch, tmp_path, port, task, pixel):
    port = {"name": "image", "dtype": "float32", "shape": [1, 3, 4, 6]} | port
    manifest["targets"]["onnx"]["inputs"] = [port]
    code = snippets(page.render(manifest | ({"task": task} if task else {})))[0]
    image = run(code.partition("import onnxruntime")[0], monkeypatch, tmp_path)["inputs"]["image"]
    assert image.dtype == port["dtype"]
    assert all(
        size == dim for size, dim in zip(image.shape, port["shape"], strict=True) if isinstance(dim, int)
    )
    np.testing.assert_allclose(image[..., 0, 0].reshape(-1, len(pixel))[0], pixel, rtol=1e-6)


def test_the_table_says_what_was_scored_and_how(manifest, tmp_path):
    manifest |= {"accuracy": {"top1": 0.9}, "task": {"classes": [HOSTILE]}}
    manifest["targets"]["onnx"] |= {"accuracy": {"top1": 0.85}, "evaluated": "indirect"}
    manifest["targets"]["onnx"]["cost"] |= {"cpu_operators": [HOSTILE], "device_memory": 2000}
    manifest["steps"]["onnx-evaluate"] = {"facts": {"differs_most": [HOSTILE]}}
    Image.new("RGB", (4, 4)).save(file := tmp_path / "a.jpg")
    text = page.render(manifest, {"onnx-evaluate": {"0.jpg": file, "0-reference.jpg": file}})
    for part in ("0.850*", "(-0.050)", "not scored", "A stand-in was scored", "2.0 kB of device memory"):
        assert part in text
    assert text.count('<img src="data:image/jpeg;base64,/9j/') == 2 and "<script" not in text


def test_int8_layers_are_plotted_and_fp16_headroom_is_given(manifest):
    layers = [{"name": "exact", "error": 0}, {"name": HOSTILE, "error": 0.2}, {"name": "y", "error": 0.03}]
    largest = [{"tensor": "sum", "max": "infinite"}, {"tensor": "product", "max": 655}]
    manifest["steps"]["onnx"]["facts"] = {"layers": layers, "float_nodes": ["decode (Exp)"]}
    manifest["steps"]["openvino"]["facts"] = {"largest": largest, "first_overflow": "sum"}
    text = page.render(manifest)
    assert text.count("<circle") == 3
    assert "Marked:</span> <code>&lt;script&gt;" in text
    assert "decode (Exp)" in text
    assert "<code>sum</code> is the first tensor to pass 65504" in text
    assert ">100\N{MULTIPLICATION SIGN}<" in text


@pytest.mark.parametrize("errors", [[0], [0.1, 0.1], [1e-12, 0.5, 300]])
def test_every_point_lies_inside_the_plot(errors):
    assert all(0 <= x <= 100 and 0 <= y <= 100 for x, y in plot.of_errors(errors).points)


def test_the_page_needs_no_heavy_library():
    program = "import sys, modelbuild.cli.report.page; sys.exit(bool({'numpy', 'onnx'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)
