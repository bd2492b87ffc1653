import onnx
import yaml

from modelbuild.graph import suppression

DETECTOR = """<ir_version: 9, opset_import: ["": 17]>
g (float[1,9,8] x, float[8,4] v, float[8,3] w) => (int64[?,3] kept, float[?] best)
    <int64 first = {0}, int64 second = {1}, float half = {0.5}, int64[1] most = {5}> {
    [boxer] raw = MatMul(x, v)  "boxes:0" = Exp(raw)
    logits = MatMul(x, w)  scores = Sigmoid(logits)  by_class = Transpose<perm=[0,2,1]>(scores)
    a = Gather<axis=1>(by_class, first)  b = Gather<axis=1>(by_class, second)
    sure = Greater(a, half)  best = Compress(b, sure)
    [nms] kept = NonMaxSuppression("boxes:0", by_class, most) }"""


def test_the_line_cuts_at_boxes_and_scores_before_they_part_by_class():
    text = suppression.advice(onnx.parser.parse_model(DETECTOR), "the compiler rejects the network")
    sentence, _, recipe = text.partition("\n")
    assert '"nms"' in sentence
    assert yaml.safe_load(recipe) == {"surgery": [{"extract": {"outputs": ["boxes:0", "by_class"]}}]}


def test_no_advice_where_the_nms_is_not_to_blame_or_not_there():
    assert suppression.advice(onnx.parser.parse_model(DETECTOR), 'MatMul "boxer" is too large') is None
    assert (
        suppression.advice(onnx.parser.parse_model(DETECTOR.replace("NonMaxSuppression", "Max")), "") is None
    )
