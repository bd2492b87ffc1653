import onnx
import pytest

HEAD = '<ir_version: 8, opset_import: ["" : 13]> '


def test_an_onnx_file_is_summed_up(described, save):
    found = described(save())
    assert (found["kind"], found["opset"], found["ir_version"], found["parameters"]) == ("onnx", 13, 8, 7)
    assert found["inputs"] == [{"name": "image", "dtype": "float32", "shape": ["N", 3, 4, 4]}]
    assert [port["name"] for port in found["outputs"]] == ["scores", "found"]
    assert found["operators"] == {"Clip": 1, "Conv": 1, "Identity": 1, "NonZero": 1}
    assert [tensor["name"] for tensor in found["unknown_shapes"]] == ["where", "found"]
    assert "nodes" not in found


def test_the_summary_reads_as_text(cli, save):
    lines = [" ".join(line.split()) for line in cli("inspect", save()).stdout.splitlines()]
    assert {"opset 13", "inputs image float32[N,3,4,4]", "parameters 7", "1 Conv"} <= set(lines)


def test_a_node_shows_its_attributes_and_tensors(cli, save):
    assert cli("inspect", save(), "--op", "conv", "--op", "CLIP").stdout.splitlines() == [
        "Conv stem",
        "  attributes    strides = [1, 1]",
        "  inputs        image float32[N,3,4,4]",
        "                w float32[2,3,1,1] = [[[[1.0]], [[2.0]], [[3.0]]], [[[4.0]], [[5.0]], [[6.0]]]]",
        "  outputs       conv float32[N,2,4,4]",
        "Clip act[0]",
        "  inputs        conv float32[N,2,4,4]",
        "                (absent)",
        "                top float32[] = 6.0",
        "  outputs       scores float32[N,2,4,4]",
    ]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--nodes"], ["stem", "act[0]", "search", ""]),
        (["--name", "s[te]*"], ["stem", "search"]),
        (["--name", "act[0]"], ["act[0]"]),
        (["--name", "conv"], ["stem", "act[0]"]),
        (["--name", "conv", "--op", "Clip"], ["act[0]"]),
    ],
)
def test_nodes_are_selected_by_name_tensor_and_operator(described, save, options, names):
    assert [node["name"] for node in described(save(), *options)["nodes"]] == names


@pytest.mark.parametrize(
    ("option", "typed", "meant"), [("--name", "serch", "search"), ("--op", "Cnov", "Conv")]
)
def test_a_misspelt_filter_gets_the_closest(cli, save, option, typed, meant):
    result = cli("inspect", save(), option, typed)
    assert result.exit_code == 1
    assert f"Closest: {meant}" in result.stderr


def test_subgraphs_are_counted_and_infinity_stays_json(described, save):
    text = """g (bool c, float[2] x) => (float[2] y) { [choice] y = If(c) <
        then_branch = a () => (float[2] r) { low = Constant<value = float {-inf}>() r = Max(x, low) },
        else_branch = b () => (float[2] r) { r = Neg(x) }> }"""
    (node,) = described(save(HEAD + text), "--op", "Max")["nodes"]
    assert node["within"] == "choice.then_branch"
    assert [(each["shape"], each.get("value")) for each in node["inputs"]] == [([2], None), ([], "-inf")]


def test_weights_in_a_side_file_need_not_be_there(described, tmp_path):
    model = onnx.parser.parse_model(HEAD + "g (float[1,2] x) => (float[1,2] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.helper.make_tensor("w", 1, [2, 2], bytes(16), raw=True))
    onnx.save(model, tmp_path / "a.onnx", save_as_external_data=True, location="a.data", size_threshold=0)
    (tmp_path / "a.data").unlink()
    found = described(tmp_path / "a.onnx")
    assert (found["parameters"], found["side_files"]) == (4, ["a.data"])


def test_an_invalid_model_is_still_described(described, save):
    path = save(HEAD + "g (float[2] x) => (int64[3] y) { h = Relu(x) y = Nonesuch(h, nowhere) }")
    assert described(path)["operators"] == {"Nonesuch": 1, "Relu": 1}


def test_a_name_cannot_drive_the_terminal(cli, save):
    path = save()
    model = onnx.load(path)
    model.graph.node[0].name = "a\x1b]0;title\x07\nb"
    onnx.save(model, path)
    assert "Conv a\\x1b]0;title\\x07\\nb\n" in cli("inspect", path, "--nodes").stdout


def test_tensorrt_traps_are_listed_by_node(cli, described, save):
    text = """g (float[1,4,4] b, float[1,1,4] s, float top) => (int64[K,3] kept) {
        [clip] c = Clip(s, , top) [whole] d = Clip(c, top, top)
        [test] m = Less(d, top) [pick] w = Where(m, s, d)
        [nms] kept = NonMaxSuppression(b, w) }"""
    report = described(save(HEAD + text), "--for", "tensorrt")["tensorrt"]
    assert [trap["nodes"] for trap in report["traps"]] == [["nms"], ["clip"], ["test", "pick"]]
    assert report["engine_built"] is False
    clean = cli("inspect", save(HEAD + "g (float[2] x) => (float[2] y) { y = Relu(x) }"), "--for", "TensorRT")
    assert "no engine was built" in clean.stdout
    assert "None was found" in clean.stdout


def test_an_ir_is_read_as_openvino_reads_it(described, save, tmp_path):
    import openvino

    model = openvino.convert_model(save())
    openvino.save_model(model, tmp_path / "net.xml")
    (tmp_path / "net.bin").unlink()
    found = described(tmp_path / "net.xml", "--op", "Convolution")
    assert found["inputs"] == [{"name": "image", "dtype": "float32", "shape": [None, 3, 4, 4]}]
    assert [(port["name"], port["dtype"]) for port in found["outputs"]] == [
        ("scores", "float32"),
        ("found", "int64"),
    ]
    assert found["nodes"][0]["attributes"]["strides"] == "1, 1"
    assert found["nodes"][0]["inputs"][1]["shape"] == [2, 3, 1, 1]


def test_a_tflite_file_is_read_as_litert_reads_it(described, inception):
    from ai_edge_litert.interpreter import Interpreter

    path = inception / "inception_uint8.tflite"
    found = described(path, "--op", "CONV_2D")
    (detail,) = Interpreter(str(path)).get_input_details()
    scale, zero_point = detail["quantization"]
    assert found["inputs"] == [
        {
            "name": detail["name"],
            "dtype": "uint8",
            "shape": detail["shape"].tolist(),
            "quantization": {"scale": scale, "zero_point": zero_point},
        }
    ]
    assert found["operators"]["CONV_2D"] == len(found["nodes"]) == 22
    assert (
        found["nodes"][0]["attributes"].items()
        >= {"padding": "SAME", "fusedActivationFunction": "RELU"}.items()
    )


def test_a_frozen_graph_is_read_without_tensorflow(described, inception):
    found = described(inception / "inception_fq.pb", "--op", "Conv2D")
    assert found["inputs"] == [{"name": "input:0", "dtype": "float32", "shape": [1, 64, 64, 3]}]
    assert [port["name"] for port in found["outputs"]] == ["Predictions:0"]
    assert found["operators"]["Conv2D"] == 22
    assert found["nodes"][0]["attributes"]["strides"] == [1, 2, 2, 1]


def test_a_saved_model_shows_what_its_signature_computes(described, saved_model):
    found = described(saved_model)
    assert found["inputs"] == [{"name": "image", "dtype": "float32", "shape": [None, 8, 8, 3]}]
    assert found["outputs"] == [{"name": "scores", "dtype": "float32", "shape": [None, 8, 8, 4]}]
    assert found["parameters"] == 3 * 3 * 3 * 4
    assert "Conv2D" in found["operators"]
    assert "SaveV2" not in found["operators"]


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".blob", ".superblob", ".rvc2.tar.xz", ".tflite", ".pb"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n" + b"oid sha256:0\n" * 20, "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "HTML page"),
        (bytes(range(256)) * 2, "bad"),
    ],
    ids=["empty", "lfs", "html", "noise"],
)
def test_what_is_no_model_gets_its_cause(cli, tmp_path, suffix, content, cause):
    (path := tmp_path / f"bad{suffix}").write_bytes(content)
    result = cli("inspect", path)
    assert result.exit_code == 1
    assert cause in result.stderr


@pytest.mark.parametrize("name", ["inception_fq.pb", "inception_uint8.tflite"])
def test_a_truncated_file_is_refused(cli, inception, tmp_path, name):
    (tmp_path / name).write_bytes((inception / name).read_bytes()[:9001])
    assert "truncated" in cli("inspect", tmp_path / name).stderr


def test_other_mistakes_are_one_line(cli, save, inception, tmp_path):
    assert "there is no file" in cli("inspect", "absent.onnx").stderr
    assert "is a folder" in cli("inspect", tmp_path).stderr
    assert "--step is for a recipe" in cli("inspect", save(), "--step", "export").stderr
    assert "give one of .blob" in cli("inspect", inception / "input.npy").stderr
    assert "TensorRT reads ONNX" in cli("inspect", inception / "inception_fq.pb", "--for", "tensorrt").stderr
    assert "not a TensorFlow graph" in cli("inspect", save().rename(tmp_path / "net.pb")).stderr
