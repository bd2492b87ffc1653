import re

import pytest
import vendors
from projects import REPOSITORY

from modelbuild.engine import plugins

pytestmark = [mark for name in ("qnn", "rknn", "tensorrt_rtx") for mark in vendors.needs(name)]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_trained_resnet_builds_for_every_target_as_the_page_on_targets_says(project):
    project.cli("init", "--example", "resnet18_everywhere").ok()
    # Emulating Qualcomm's chip takes seconds for each sample.
    project.edit(
        "recipes/resnet18_everywhere.yaml",
        "calibration:",
        "verify: {samples: [dead_leaves/0.jpg]}\ncalibration:",
    )
    project.build("resnet18_everywhere").ok()
    targets = project.manifest("resnet18_everywhere")["targets"]
    page = (REPOSITORY / "docs/targets.md").read_text()
    said = dict(
        re.findall(r"^\| \[?`(\w+)`.* \[?`(executed|emulated|indirect)`\S* \| [^|]+ \|$", page, re.MULTILINE)
    )
    assert {name: target["verified"] for name, target in targets.items()} == said
    assert sorted(said) == plugins.names("targets")
