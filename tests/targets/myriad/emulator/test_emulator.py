"""The emulator against onnxruntime, and against damaged blobs. One file, so that one worker compiles them."""

import struct
import tracemalloc

import numpy as np
import onnxruntime
import pytest

from modelbuild.targets.myriad.emulator import dataflow, reader
from modelbuild.targets.myriad.emulator.call import DEFINITIONS
from modelbuild.targets.myriad.emulator.errors import Damaged, Unsupported
from modelbuild.targets.myriad.emulator.machine import Emulator


def inputs_of(blob, seed=0):
    random = np.random.default_rng(seed)
    return {
        port.name: random.normal(size=port.buffer.shape).astype(np.float16).astype(np.float32)
        for port in blob.inputs
    }


def run(data, **options):
    blob = reader.read(data)
    return Emulator(blob).run(inputs_of(blob), **options)


def reference(model, data):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = session.run(None, inputs_of(reader.read(data)))
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def error(found, wanted):
    assert found.shape == wanted.shape
    return np.linalg.norm(found.astype(float) - wanted) / np.linalg.norm(wanted)


def patched(data, at, value):
    return data[:at] + struct.pack("<I", value) + data[at + 4 :]


@pytest.mark.parametrize("hardware", [True, False], ids=["hardware", "shaves"])
def test_a_blob_gives_its_graphs_results(graph, hardware):
    model, blobs = graph
    found, wanted = run(blobs[hardware]), reference(model, blobs[hardware])
    assert found.keys() == wanted.keys()
    assert {name: value for name in wanted if not (value := error(found[name], wanted[name])) < 2e-3} == {}


def test_the_graphs_reach_every_function(compiled):
    blobs = [reader.read(data) for _, both in compiled.values() for data in both.values()]
    reached = {DEFINITIONS[stage.type].function for blob in blobs for stage in blob.stages}
    missed = {
        definition.function.__name__
        for definition in DEFINITIONS.values()
        if definition.function not in reached
    }
    assert missed == {"nothing", "detection_output"}


@pytest.fixture(scope="module")
def special(compile_graphs):
    detect = """(float[1,120] l, float[1,90] c, float[1,2,120] p) => (float[1,1,12,7] y) {
        y = org.openvinotoolkit.DetectionOutput<num_classes=3, background_label_id=0, top_k=20,
            keep_top_k=12, nms_threshold=0.3, confidence_threshold=%s, normalized=1, share_location=1,
            code_type="caffe.PriorBoxParameter.CENTER_SIZE">(l, c, p) }"""
    return compile_graphs(
        {
            "many": "g " + detect % 0.2,
            "few": "g " + detect % 0.9,
            "cancel": "g (float[1,64] x) => (float[1,64] y) { e = Exp(x) p = Mul(e, e) q = Mul(p, p) "
            "r = Mul(q, q) s = Add(r, x) y = Sub(s, r) }",
            "low_rank": "g (float[1,8,7,7] x) => (float[1,8,7,7] y) { r = Relu(x) y = Mul(r, W7x7) }",
            "index": "g (float[5] x, int32[2] i) => (float[2] y) { y = Gather(x, i) }",
        }
    )


@pytest.mark.parametrize("name", ["many", "few"])
def test_detection_output_agrees_with_todays_openvino(special, name):
    import openvino

    model, blobs = special[name]
    random = np.random.default_rng(0)
    corners = random.uniform(0, 0.5, (30, 2))
    priors = [np.hstack([corners, corners + 0.4]).ravel(), np.tile([0.1, 0.1, 0.2, 0.2], 30)]
    inputs = {"l": random.normal(size=(1, 120)), "c": random.random((1, 90)), "p": np.array([priors])}
    inputs = {name: value.astype(np.float16).astype(np.float32) for name, value in inputs.items()}
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    wanted = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)(inputs)[0][0, 0]
    found = Emulator(reader.read(blobs[True])).run(inputs)["y"][0, 0]
    count = [*wanted[:, 0], -1].index(-1)
    assert count == 12 if name == "many" else 0 < count < 12
    np.testing.assert_allclose(found[:count], wanted[:count], atol=1e-3)
    np.testing.assert_array_equal(found[count : count + 1, 0], wanted[count : count + 1, 0])


def test_tensors_are_fp16_unless_rounding_is_off(special):
    data = special["cancel"][1][True]
    x = inputs_of(reader.read(data))["x"]
    assert np.isnan(run(data)["y"][x > 1.4]).all() and (x > 1.4).any()
    np.testing.assert_allclose(run(data, rounding=False)["y"][x < 1.2], x[x < 1.2], atol=2e-3)


def test_a_trace_has_each_stages_output(special):
    blob = reader.read(special["cancel"][1][True])
    trace = dataflow.trace(Emulator(blob), inputs_of(blob))
    x, first, *_ = trace.activations
    assert (first.name, first.op, first.sources) == ("stage0", "Exp", [x])
    np.testing.assert_allclose(first.data, np.exp(x.data), rtol=1e-3)
    np.testing.assert_array_equal(trace.outputs[0].data, run(blob.data)["y"])


def test_a_trace_leads_from_the_inputs_to_every_output(graph):
    for blob in map(reader.read, graph[1].values()):
        trace = dataflow.trace(Emulator(blob), inputs_of(blob))
        assert all(output.varies for output in trace.outputs)
        assert all(node.outputs for node in dataflow.nodes(blob))


def test_memory_that_no_stage_wrote_is_nan_in_every_run(compiled):
    blob = reader.read(compiled["attention"][1][True])
    emulator = Emulator(blob)
    assert np.isfinite(emulator.run(inputs_of(blob))["y"]).all()
    del emulator._program[0]
    assert np.isnan(emulator.run(inputs_of(blob))["y"]).all()


def test_what_the_firmware_may_do_in_two_ways_is_not_guessed(special):
    with pytest.raises(
        Unsupported, match=r"stage \d \(Prod\): an operand of \[7, 7\] against .*\[1, 7, 7, 8\]"
    ):
        run(special["low_rank"][1][False])
    emulator = Emulator(reader.read(special["index"][1][True]))
    assert emulator.run({"x": np.arange(5), "i": np.array([4, 1])})["y"].tolist() == [4, 1]
    with pytest.raises(Unsupported, match=r"\(Gather\): the index -1, where the size is 5"):
        emulator.run({"x": np.arange(5), "i": np.array([4, -1])})


@pytest.mark.parametrize(
    ("number", "message"),
    [
        (70, "does not know the stage LSTMCell"),
        (999, "the stage type 999"),
        (23, r"\(Elu\): 0 bytes of param"),
    ],
)
def test_an_unknown_stage_or_form_is_named_before_anything_runs(special, number, message):
    data = special["cancel"][1][True]
    at = reader.read(data).stages_at
    (length,) = struct.unpack_from("<I", data, at)
    with pytest.raises(Unsupported, match=message):
        Emulator(reader.read(patched(patched(data, at + 4, number), at + length - 8, number)))


def test_a_blob_that_no_device_could_hold_is_refused(special):
    data = special["cancel"][1][True]
    scratch_bytes_at = 52 + 4 * 10
    with pytest.raises(Unsupported, match="needs 4,000 MiB of memory, and a Myriad X has 512 MiB"):
        run(patched(data, scratch_bytes_at, 4000 << 20))
    with pytest.raises(Damaged, match="runs past its memory"):
        run(patched(data, scratch_bytes_at, 8))


def test_every_truncation_is_refused(special):
    data = special["index"][1][True]
    for size in range(len(data)):
        with pytest.raises(Damaged):
            reader.read(data[:size])


def fuzz(compiled, seed, count):
    """Change words of the header, the records, and the tables of shapes. Return how many blobs still ran."""
    random, ran = np.random.default_rng(seed), 0
    blobs = [data for _, both in compiled.values() for data in both.values()]
    blobs = [blob for blob in map(reader.read, blobs) if blob.device_memory < 100_000]
    tracemalloc.start()
    try:
        for _ in range(count):
            blob = blobs[random.integers(len(blobs))]
            words = np.frombuffer(blob.data, np.uint32).copy()
            # Weights are left alone: small words are counts, sizes, offsets and flags.
            for at in random.choice(np.flatnonzero(words < 1 << 20), random.integers(1, 3)):
                old = int(words[at])
                options = [0, 1, old + 1, old - 1, old * 2, random.integers(150), 1 << 16, 1 << 31, -1]
                words[at] = options[random.integers(len(options))] % (1 << 32)
            try:
                changed = reader.read(words.tobytes())
                dataflow.nodes(changed)
                dataflow.trace(
                    Emulator(changed), {port.name: np.ones(port.buffer.shape) for port in changed.all_inputs}
                )
                ran += 1
            except (Damaged, Unsupported):
                pass
        assert tracemalloc.get_traced_memory()[1] < 1 << 30
    finally:
        tracemalloc.stop()
    return ran


@pytest.mark.slow
def test_a_damaged_blob_runs_or_is_refused_within_bounded_memory(compiled):
    count = 1500
    assert count // 10 < fuzz(compiled, count, count) < count * 3 // 4
