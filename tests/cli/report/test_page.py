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
    ("section", "shape", "pixel"),
    [
        ({"divide": 255}, [2, 3, "h", "w"], [51, 102, 255]),
        ({"mean": [0.5]}, [1, 3, 4, 6], [0.2, 0.4, 1]),
        ({"model": {"color": "BGR"}, "mean": [128]}, [1, 3, 4, 6], [255, 102, 51]),
        ({"feed": {"color": "GRAY"}, "divide": 255}, ["n", 1, 4, 6], [104.193]),
        ({"feed": {"range": [-1, 1]}}, [1, 3, 4, 6], [-0.6, -0.2, 1]),
        ({"model": {"color": "BGR"}}, [1, 3, 4, 6], [255, 102, 51]),
        ({"mean": [5]}, [1, 2, 1, 1], [0, 0]),
    ],
)
def test_the_snippet_fills_in_what_the_recipe_leaves_out(
    manifest, monkeypatch, tmp_path, section, shape, pixel
):
    manifest["recipe"]["preprocess"] = {"image": section}
    manifest["inputs"] = [{"name": "image", "dtype": "float32", "shape": shape}]
    manifest["targets"]["onnx"]["inputs"] = [manifest["inputs"][0] | section.get("model", {})]
    code = snippets(page.render(manifest))[0].partition("import onnxruntime")[0]
    image = run(code, monkeypatch, tmp_path)["inputs"]["image"]
    assert image.dtype == np.float32
    assert all(size == dim for size, dim in zip(image.shape, shape, strict=True) if isinstance(dim, int))
    np.testing.assert_allclose(image[0, :, 0, 0], pixel, rtol=1e-6)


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
