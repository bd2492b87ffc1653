import pytest

from modelbuild.api.port import Port
from modelbuild.targets.myriad import heads, task_head


@pytest.mark.parametrize(
    ("decoder", "shapes", "parser", "classes"),
    [
        ("softmax", [[1, 2]], "ClassificationParser", ["ant", "bee"]),
        ("ssd", [[1, 1, 100, 7]], "SSD", ["background", "ant", "bee"]),
        ("masks", [[1, 2, 8, 8]], "SegmentationParser", ["ant", "bee"]),
        ("ssd", [[1, 4, 8732], [1, 3, 8732]], None, None),
        ("detr", [[1, 100, 3], [1, 100, 4]], None, None),
        ("mine.py:decode", [[1, 2]], None, None),
    ],
)
def test_a_task_gets_the_head_that_can_decode_it(decoder, shapes, parser, classes):
    ports = [Port(f"out{index}", "float16", shape) for index, shape in enumerate(shapes)]
    made = task_head.head({"decoder": decoder, "classes": ["ant", "bee"]}, ports, has_softmax=False)
    assert (made and made["parser"], made and made["metadata"]["classes"]) == (parser, classes)
    assert heads.check([made] if made else [], ports) == []
