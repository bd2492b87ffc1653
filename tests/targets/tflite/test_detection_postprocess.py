import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from modelbuild.api import SourceContext
from modelbuild.graph.run import Session
from modelbuild.sources.tflite.source import TfliteSource
from modelbuild.targets.tflite import litert

BOXES, CLASSES, MOST = 40, 3, 10
OUTPUTS = ("boxes", "classes", "scores", "count")


def postprocess(is_uint8=False, **options):
    """A .tflite file of that one operator. Its anchors overlap, and it has a background class."""
    options |= {"num_classes": CLASSES, "max_detections": MOST, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = np.random.default_rng(0).uniform(0.3, 0.6, (BOXES, 4)).astype(np.float32)
    shapes = {"offsets": [1, BOXES, 4], "logits": [1, BOXES, CLASSES + 1], "anchors": [BOXES, 4]}
    tensors = [
        schema.TensorT(shapes.get(name, []), buffer=int(name == "anchors"), name=name)
        for name in (*shapes, *OUTPUTS)
    ]
    if is_uint8:
        anchors = np.uint8(anchors * 255)
        for tensor, scale, zero in zip(tensors, (1 / 32, 1 / 256, 1 / 255), (128, 0, 0), strict=False):
            tensor.type = schema.TensorType.UINT8
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero])
    operator = schema.OperatorT(0, [0, 1, 2], [3, 4, 5, 6], customOptions=list(flexbuffers.Dumps(options)))
    custom = schema.BuiltinOperator.CUSTOM
    model = schema.ModelT(
        3,
        [schema.OperatorCodeT(custom, "TFLite_Detection_PostProcess", builtinCode=custom)],
        [schema.SubGraphT(tensors, [0, 1], [3, 4, 5, 6], [operator], "main")],
        buffers=[schema.BufferT(), schema.BufferT(anchors.ravel().view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


@pytest.mark.slow
@pytest.mark.parametrize(("per_box", "threshold"), [(1, 0.875), (2, 0.0)])
def test_fast_nms_suppresses_across_classes_as_litert_does(source, tmp_path, per_box, threshold):
    options = {"max_classes_per_detection": per_box, "nms_score_threshold": threshold}
    (path := tmp_path / "a.tflite").write_bytes(postprocess(use_regular_nms=False, **options))
    run = Session(source(TfliteSource(url=path.name).step(SourceContext()), path).folder)
    original, random = litert.Interpreter(path), np.random.default_rng(0)
    for _ in range(20):
        # Distinct scores, of which one equals the threshold.
        scores = random.permutation(BOXES * 4).reshape(1, BOXES, 4) / (BOXES * 4)
        inputs = {"offsets": random.normal(size=(1, BOXES, 4)).astype("f"), "logits": scores.astype("f")}
        actual, expected = run(inputs), original(inputs)
        assert actual["count"] == expected["count"]
        rows = per_box * int(expected["count"][0])
        for name in OUTPUTS[:3]:
            np.testing.assert_allclose(actual[name][:, :rows], expected[name][:, :rows], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("is_regular", [False, True])
def test_uint8_boxes_scores_and_anchors(source, tmp_path, is_regular):
    options = {"max_classes_per_detection": 1, "nms_score_threshold": 0.5, "detections_per_class": 100}
    (path := tmp_path / "a.tflite").write_bytes(postprocess(True, use_regular_nms=is_regular, **options))
    run = Session(source(TfliteSource(url=path.name).step(SourceContext()), path).folder)
    random = np.random.default_rng(0)
    scores = random.permutation(256)[: BOXES * 4].reshape(1, BOXES, 4)
    inputs = {"offsets": random.integers(96, 160, (1, BOXES, 4), np.uint8), "logits": np.uint8(scores)}
    actual, expected = run(inputs), litert.Interpreter(path)(inputs)
    assert actual["count"] == expected["count"] > 1
    rows = int(expected["count"][0])
    for name in OUTPUTS[:3]:
        np.testing.assert_allclose(actual[name][:, :rows], expected[name][:, :rows], atol=1e-6)
