"""What is made from the schema: the JSON Schema, the reference page, and a section as plain JSON."""

import json
import re

import jsonschema
import pytest
import yaml
from projects import REPOSITORY

from modelbuild.cli import scaffold
from modelbuild.edit.surgery.item import OPERATIONS
from modelbuild.recipe import reference
from modelbuild.recipe.json_schema import json_schema
from modelbuild.recipe.load import validate
from modelbuild.recipe.schema import whole

RICH = """
source:
  hub: {repo: "owner/name:main", model: net, args: {flag: false, none: null}, weights: w.pt}
export: {inputs: {0: {shape: [n, 3], dtype: INT64}}, outputs: 473}
surgery:
  - repair
  - set_opset: 11
  - rename: {1: 2}
  - set_shapes: {x: [n, 3]}
  - remove_nodes: {nodes: {op: Relu}}
  - set_attribute: {nodes: Conv_1, name: alpha, value: 0}
    changes_results: true
  - merge: {onnx: {url: "https://example.org/a.zip", member: a.onnx}}
preprocess: {0: {feed: {color: bgr}, mean: 1}, other: }
targets: {onnx: , openvino: {release: 2021.4, precision: FP16}, myriad: {archive: true}, tflite: false}
"""


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    return jsonschema.Draft202012Validator(json_schema())


def as_json(text):
    return json.loads(json.dumps(yaml.safe_load(text)))


def test_the_json_schema_accepts_the_shipped_recipes_and_what_people_type(validator):
    matrix = "extends: _a.yaml\nmatrix: {n: [4, 6]}\ntargets: {myriad: {shaves: $n}}"
    for text in (RICH, matrix, *(file.read_text() for file in scaffold.examples().values())):
        validator.validate(as_json(text))


@pytest.mark.parametrize(
    "text",
    [
        "tragets:",
        "targets: {myriad: {shaves: many}}",
        "targets: {onnx: {precision: fp61}}",
        "surgery: [simplfy]",
        "surgery: [extract: {output: y}]",
        "preprocess: {x: {mean: [a]}}",
    ],
)
def test_the_json_schema_refuses_mistakes(validator, text):
    assert not validator.is_valid(as_json(text))


def test_a_recipe_comes_back_from_its_plain_form(recipes, project):
    for name in scaffold.examples():
        project.example(name)
    for recipe in (recipes.of(RICH), *map(recipes.load, scaffold.examples())):
        assert validate(json.loads(json.dumps(recipe.plain()))) == recipe


@pytest.mark.parametrize("target", ["onnx", "openvino", "tflite"])
def test_a_floor_that_would_not_be_applied_is_refused(target):
    def recipe(**options):
        return whole().model_validate({"source": {"onnx": "net.onnx"}, "targets": {target: options}})

    assert getattr(recipe(min_snr=20, precision="int8").targets, target).min_snr == 20
    with pytest.raises(ValueError, match="only with `precision: int8`"):
        recipe(min_snr=20)


def test_the_reference_page_is_current():
    page = (REPOSITORY / "docs/recipes.md").read_text(encoding="utf-8")
    assert page == reference.page(), "run `modelbuild schema --markdown > docs/recipes.md`"


def test_the_reference_explains_every_key_and_its_links_lead_somewhere():
    page = reference.page()
    meanings = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", page, re.MULTILINE)
    assert set(OPERATIONS) < {key for key, _ in meanings}
    assert not [key for key, meaning in meanings if not meaning]
    anchors = {re.sub(r"\W", "", line.lower()) for line in page.splitlines() if line.startswith("## ")}
    assert {"location", "surgeryextract"} < set(re.findall(r"\(#(\w+)\)", page)) <= anchors
