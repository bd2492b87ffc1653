"""The superblob and the NN Archive, as DepthAI reads them."""

import json
import tarfile

import bsdiff4
import depthai
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelbuild.api.errors import BuildError
from modelbuild.check.models import open_model
from modelbuild.targets.myriad import compiler, patch

GRAPH = """g (uint8[{shape}] image) => (float[1,8,18,30] z, float[1,8,18,30] a) {{
    c = Cast<to=1>(image)  x = Transpose<perm=[{order}]>(c)  z = Conv(x, w)  a = Relu(z) }}"""


def network(myriad, options, color="BGR", layout="NCHW"):
    channels = 1 if color == "GRAY" else 3
    shape, order = (
        (f"1,{channels},20,32", "0,1,2,3") if layout == "NCHW" else (f"1,20,32,{channels}", "0,3,1,2")
    )
    feeds = {"image": {"color": color, "layout": layout, "dtype": "uint8"}}
    return myriad(
        GRAPH.format(shape=shape, order=order), options, weights={"w": (8, channels, 3, 3)}, feeds=feeds
    )


@pytest.fixture(scope="module")
def packed(myriad):
    head = {"parser": "ClassificationSequenceParser", "outputs": "a", "classes": ["cat", "höna"]}
    heads = [head | {"metadata": {"is_softmax": False}}]
    return network(myriad, {"shaves": 3, "superblob": True, "archive": {"heads": heads}})


def test_depthai_reads_the_superblob_at_every_shave_count(packed):
    superblob = depthai.OpenVINO.SuperBlob(str(packed.file("superblob", "model.superblob")))
    blobs = {shaves: superblob.getBlobWithNumShaves(shaves) for shaves in range(1, 17)}
    assert [(blob.numShaves, blob.numSlices) for blob in blobs.values()] == [(n, n) for n in blobs]
    assert bytes(blobs[3].data) == packed.file("myriad", "model.blob").read_bytes()


@pytest.mark.parametrize(
    ("step", "file"), [("superblob", "model.superblob"), ("archive", "model.rvc2.tar.xz")]
)
def test_a_package_runs_as_its_blob_does_and_is_refused_if_cut_short(packed, tmp_path, step, file):
    model, sample = open_model(packed.file(step, file)), packed.samples[0]
    np.testing.assert_allclose(model.run(sample.inputs)["z"], sample.outputs["z"], atol=0.3)
    assert "HwConv" in {node.op for node in model.describe().nodes}
    assert {output.name for output in model.trace(sample.inputs).outputs} == {"z", "a"}
    data = model.path.read_bytes()
    (tmp_path / file).write_bytes(data[: len(data) // 2])
    with pytest.raises(BuildError, match=file):
        open_model(tmp_path / file).run(sample.inputs)


def test_one_shave_count_that_fails_fails_the_superblob(myriad, monkeypatch):
    real = compiler.invoke

    def starved(toolchain, script, request, *rest):
        """The real compiler refuses a variant with no memory."""
        for build in request["builds"]:
            build["cmx_slices"] *= build["shaves"] != 11
        return real(toolchain, script, request, *rest)

    monkeypatch.setattr(compiler, "invoke", starved)
    plan = network(myriad, {"superblob": True})
    with pytest.raises(BuildError, match="rejects the network for 11 shaves"):
        plan.run("superblob")
    assert not list((plan.root / "superblob").iterdir())


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 40_000), st.integers(0, 12_000), st.booleans()), max_size=6))
def test_bspatch_makes_any_variant_from_its_patch(pieces):
    random = np.random.default_rng(0)
    base = random.bytes(40_000)
    variant = b"".join(random.bytes(size) if is_new else base[at : at + size] for at, size, is_new in pieces)
    assert bsdiff4.patch(base, patch.write(base, variant)) == variant


def test_weights_that_only_move_cost_a_patch_little():
    weights = np.random.default_rng(0).bytes(1_000_000)
    assert (
        len(patch.write(b"stages" + weights, b"more stages" + weights[500_000:] + weights[:500_000])) < 15_000
    )


def test_the_archive_holds_the_superblob_and_its_heads(packed):
    archive = depthai.NNArchive(packed.file("archive", "model.rvc2.tar.xz"))
    assert archive.getSuperBlob().getBlobWithNumShaves(6).numShaves == 6
    model = archive.getConfigV1().model
    assert [output.name for output in model.outputs] == ["z", "a"]
    (head,) = model.heads
    assert (head.parser, head.outputs) == ("ClassificationSequenceParser", ["a"])
    assert (head.metadata.classes, head.metadata.nClasses, head.metadata.isSoftmax) == (
        ["cat", "höna"],
        2,
        False,
    )


@pytest.mark.parametrize(
    ("color", "layout", "frame"),
    [("BGR", "NCHW", "BGR888p"), ("RGB", "NHWC", "RGB888i"), ("GRAY", "NCHW", "GRAY8")],
)
def test_the_archive_gives_the_feeds_size_and_frame_type(myriad, color, layout, frame):
    archive = depthai.NNArchive(
        network(myriad, {"archive": True}, color, layout).file("archive", "model.rvc2.tar.xz")
    )
    assert archive.getInputSize() == (32, 20)
    assert archive.getConfigV1().model.inputs[0].preprocessing.daiType == frame
    assert frame in depthai.ImgFrame.Type.__members__
    assert archive.getBlob().numShaves == 4


def test_a_feed_that_says_too_little_gets_no_frame_type_and_a_warning(myriad):
    graph = "g (float[1,3,4,6] x) => (float[1,3,4,6] y) { y = Relu(x) }"
    plan = myriad(graph, {"archive": True}, feeds={"x": {}})
    assert 'no frame type for "x"' in plan.run("archive").warnings[0]
    assert depthai.NNArchive(plan.file("archive", "model.rvc2.tar.xz")).getInputSize() == (6, 4)


def test_the_archive_holds_no_time_owner_or_second_normalisation(packed):
    with tarfile.open(packed.file("archive", "model.rvc2.tar.xz")) as archive:
        members = [(member.name, member.mtime, member.uid, member.uname) for member in archive]
        (image,) = json.load(archive.extractfile("config.json"))["model"]["inputs"]
    assert members == [("config.json", 0, 0, ""), ("net.superblob", 0, 0, "")]
    assert (image["preprocessing"]["mean"], image["preprocessing"]["scale"]) == ([0, 0, 0], [1, 1, 1])


def test_a_head_on_an_output_that_is_not_there_is_refused(myriad):
    plan = network(myriad, {"archive": {"heads": [{"parser": "YOLO", "outputs": ["Z"]}]}})
    with pytest.raises(BuildError, match=r'no output is named "Z". Closest: z') as raised:
        plan.run("archive")
    assert raised.value.key == ("targets", "myriad", "archive", "heads", 0, "outputs")


def test_a_misspelt_parser_is_a_warning_of_the_step(myriad):
    plan = network(myriad, {"archive": {"heads": [{"parser": "Yolo"}]}})
    assert 'no parser named "Yolo". Closest: YOLO' in plan.run("archive").warnings[0]
