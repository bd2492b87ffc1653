import pytest
import vendors
from PIL import Image

pytest.importorskip("ultralytics")

from vision import seeded_yolos
from vision.steps import Steps

pytestmark = vendors.needs("rknn")


@pytest.mark.exhaustive
def test_a_yolo_builds_though_an_optimization_of_the_toolkit_crashes_on_its_head(tmp_path, bus):
    seeded_yolos.save("yolo11n", tmp_path / "best.pt", Image.open(bus))
    steps = Steps(tmp_path, "source: {ultralytics: best.pt}\ntargets: {rknn: {}}")
    steps.run("rknn")
    result = steps.results["rknn"]
    assert result.facts["verified"] == "indirect"
    assert "built without the toolkit's optimization" in " ".join(result.notes)
