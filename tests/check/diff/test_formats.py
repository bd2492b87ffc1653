import csv
from pathlib import Path

import flatbuffers
import numpy as np
import openvino
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnxruntime import quantization

CASE = Path(__file__).with_name("inception_fq")
PB, TFLITE, INPUT = CASE / "inception_fq.pb", CASE / "inception_uint8.tflite", CASE / "input.npy"
with (CASE / "pairing.tsv").open() as table:
    PAIRING = list(csv.DictReader(table, delimiter="\t"))


def quantized(path, **options):
    class Samples(quantization.CalibrationDataReader):
        values = iter(np.random.RandomState(1).standard_normal((16, 1, 3, 16, 16)).astype(np.float32))

        def get_next(self):
            return next(({"image": value} for value in self.values), None)

    quantization.quantize_static(path, path.with_suffix(".int8.onnx"), Samples(), per_channel=True, **options)
    return path.with_suffix(".int8.onnx")


def fp16_ir(path):
    openvino.save_model(openvino.Core().read_model(path), path.with_suffix(".xml"), compress_to_fp16=True)
    return path.with_suffix(".xml")


def nameless(path, edit=lambda model: None):
    model = schema.ModelT.InitFromPackedBuf(TFLITE.read_bytes())
    for tensor in model.subgraphs[0].tensors:
        tensor.name = b""
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


@pytest.mark.parametrize(("convert", "precision"), [(quantized, "int8"), (fp16_ir, "fp16")])
def test_rounding_is_no_divergence(network, diff, convert, precision):
    source = network("a.onnx")
    converted = convert(source)
    for result in (diff(source, converted), diff(converted, source)):
        assert (result["precision"], result["first_divergence"]) == (precision, None)
        assert len(result["pairs"]) == 10
        assert 0 < max(pair["error"] for pair in result["pairs"]) < 0.1


@pytest.mark.parametrize(("convert", "size"), [(quantized, 0.05), (quantized, 3), (fp16_ir, 0.02)])
@pytest.mark.parametrize(("weights", "layer"), [("w1", "conv1"), ("w3", "conv3"), ("w4", "logits")])
def test_a_change_is_found_under_the_rounding(network, diff, convert, size, weights, layer):
    result = diff(network("a.onnx"), convert(network("b.onnx", noise={weights: size})))
    assert result["divergence"]["a"] == layer


def test_quantized_operators_are_compared_by_the_values_that_they_stand_for(network, diff):
    source = network("a.onnx")
    result = diff(
        source, quantized(source, quant_format=quantization.QuantFormat.QOperator, reduce_range=True)
    )
    assert result["first_divergence"] is None
    assert {"relu1", "relu2", "sum", "pool", "logits"} <= {pair["a"] for pair in result["pairs"]}


def test_a_bias_is_an_integer_times_its_scale(network, diff):
    source = network("a.onnx")
    biases = [pair for pair in diff(source, quantized(source))["weights"] if pair["kind"] == "bias"]
    assert [(pair["a"], len(pair["scale"])) for pair in biases] == [
        ("b1", 8),
        ("b2", 8),
        ("b3", 8),
        ("b4", 10),
    ]
    assert all(0 < pair["steps"] <= 0.5 for pair in biases)


def test_a_range_that_is_far_too_narrow_is_named_as_the_cause(network, run_diff, tmp_path):
    source = network("a.onnx")
    narrow = {"TensorQuantOverrides": {"relu2": [{"rmin": np.float32(0), "rmax": np.float32(0.2)}]}}
    np.save(tmp_path / "x.npy", np.random.RandomState(0).standard_normal((3, 16, 16)))
    output = run_diff(source, quantized(source, extra_options=narrow), "--input", tmp_path / "x.npy").output
    assert 'against "relu2". Most of that is from values outside its quantized range.' in output


def test_unrelated_quantized_models_pair_nothing(network, diff):
    assert diff(quantized(network("a.onnx")), quantized(network("b.onnx", seed=1)))["pairs"] == []


def test_a_tflite_keeps_every_tensor_and_needs_no_names(diff, tmp_path):
    result = diff(TFLITE, nameless(tmp_path / "b.tflite"), "--input", INPUT)
    expected = [row for row in PAIRING if row["kind"] == "activation"]
    assert [pair["b"] for pair in result["pairs"]] == [f"#{row['tflite_index']}" for row in expected]
    assert (result["pairs"][0]["b_ops"], result["first_divergence"]) == (["CONV_2D+RELU"], None)


def test_changed_weights_in_one_branch_of_a_tflite_diverge(diff, tmp_path):
    def shuffle(model):
        buffer = model.buffers[model.subgraphs[0].tensors[49].buffer]
        buffer.data = np.random.RandomState(0).permutation(buffer.data)

    assert diff(TFLITE, nameless(tmp_path / "b.tflite", shuffle))["first_divergence"] == "#50"


@pytest.mark.slow
def test_a_fake_quantized_graph_pairs_with_its_nameless_tflite(diff, tmp_path):
    result = diff(PB, nameless(tmp_path / "b.tflite"), "--input", INPUT)
    for key, kinds in (("pairs", ["activation"]), ("weights", ["weight", "bias"])):
        expected = {row["pb_tensor"]: f"#{row['tflite_index']}" for row in PAIRING if row["kind"] in kinds}
        assert {pair["a"]: pair["b"] for pair in result[key]} == expected
    scales = {row["pb_tensor"]: float(row["scale"]) for row in PAIRING}
    assert all(pair["scale"] == scales[pair["a"]] and pair["steps"] <= 0.5 for pair in result["weights"])
    assert result["pairs"][0]["a_ops"] == ["Conv2D", "BiasAdd", "Relu", "FakeQuantWithMinMaxVars"]
    assert max(pair["steps"] for pair in result["pairs"]) <= 8
    assert result["first_divergence"] is None


@pytest.mark.slow
def test_they_pair_the_other_way_round_on_a_seeded_input(diff, tmp_path):
    result = diff(nameless(tmp_path / "a.tflite"), PB)
    expected = {row["pb_tensor"]: f"#{row['tflite_index']}" for row in PAIRING if row["kind"] == "activation"}
    assert {pair["b"]: pair["a"] for pair in result["pairs"]} == expected
    assert result["first_divergence"] is None
