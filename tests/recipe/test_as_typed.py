"""Recipes as people save and type them mean what clean ones do."""

import pytest

CLEAN = """\
description: café
source: {onnx: "mes modèles/net 1.onnx"}
surgery:
  - simplify: {}
  - extract: {outputs: ["0", "473", "on", "007", "1e3"]}
preprocess:
  "1": {feed: {color: BGR}, std: [0.001]}
  "no": {feed: {color: BGR}, std: [0.001], mean: [0.5]}
targets:
  onnx: {}
  openvino: {precision: fp16, release: "2021.4"}
"""
TYPED = """\
description: café
source:
  onnx: .\\mes modèles\\net 1.onnx
surgery:
  - simplify
  - extract:
      outputs: [0, 473, on, 007, 1e3]
preprocess:
  1: &left {feed: {color: bgr}, std: 1e-3}
  no:
    <<: *left
    mean: .5
targets:
  onnx:
  openvino: {precision: FP16, release: 2021.4}
  myriad: false
verify:
"""
TORCH = "source: {torch: {factory: net.py:make, args: %s}}\nexport: {inputs: %s}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_spelling_and_encoding_change_nothing(recipes, encoding, ending):
    assert recipes.of(TYPED.replace("\n", ending).encode(encoding)) == recipes.of(CLEAN)


def test_arguments_keep_their_yaml_types(recipes):
    args = "{rate: 1e-3, n: 3, text: '3', flag: off, none: null, time: 1:30, deep: [{a: 1}]}"
    source = recipes.of(TORCH % (args, "{x: {shape: [1]}}")).source.torch
    assert repr(source.plain()["args"]) == repr(
        {"rate": 0.001, "n": 3, "text": "3", "flag": False, "none": None, "time": "1:30", "deep": [{"a": 1}]}
    )


def test_a_merge_key_keeps_the_order_of_the_inputs(recipes):
    inputs = "{<<: {a: {shape: [1]}, b: {shape: [2]}}, a: {shape: [n, '3']}}"
    export = recipes.of(TORCH % ("{}", inputs)).export
    assert [(name, given.shape) for name, given in export.inputs.items()] == [("a", ["n", 3]), ("b", [2])]


def test_extends_merges_mappings_replaces_lists_and_drops_what_is_false(recipes):
    recipes.write(
        "bases/_base",
        """
        source: {onnx: ../net.onnx}
        surgery: [repair, simplify]
        preprocess: {a: {mean: [1, 2, 3], std: 2}, b: {mean: 1}}
        targets: {onnx: , openvino: {precision: fp32}, myriad: {shaves: 6}}
        verify: {samples: photos/*.jpg}
        """,
    )
    recipe = recipes.of("""
        extends: bases/_base.yaml
        surgery: [simplify]
        preprocess: {a: {mean: 4}, b: false}
        targets: {onnx: false, openvino: false, myriad: }
        verify: {tolerance: 0.1}
        """)
    assert recipe == recipes.of("""
        source: {onnx: net.onnx}
        surgery: [simplify]
        preprocess: {a: {mean: 4, std: 2}}
        targets: {myriad: {shaves: 6}}
        verify: {samples: bases/photos/*.jpg, tolerance: 0.1}
        """)
    assert [entry.name for entry in recipes.catalog().all()] == ["net"]


def test_a_matrix_names_its_recipes_and_keeps_the_values_types(recipes):
    matrix = "matrix: {size: [[2, 3], [4, 5]], wide: [true, false]}\n"
    recipes.write("net", matrix + TORCH % ("{wide: $wide, file: 'w_${size}.pt'}", "{x: {shape: $size}}"))
    names = [entry.name for entry in recipes.catalog().select(["net"])]
    assert names == ["net-2x3-true", "net-2x3-false", "net-4x5-true", "net-4x5-false"]
    recipe = recipes.load("net-4x5-false")
    assert recipe.source.torch.args == {"wide": False, "file": "w_4x5.pt"}
    assert recipe.export.inputs["x"].shape == [4, 5]


@pytest.mark.parametrize("word", ["false", "No", "'False'", "0", "true", "yes", ""])
def test_the_catalog_and_the_schema_agree_on_default(recipes, word):
    recipe = recipes.of(f"source: {{onnx: a.onnx}}\ndefault: {word}")
    assert bool(recipes.catalog().select([])) == recipe.default


def test_a_remembered_catalog_sees_an_edit_to_a_base(recipes):
    recipes.write("net", "extends: _base.yaml")
    for description in ("old", "old", "new"):
        recipes.write("_base", f"description: {description}")
        catalog = recipes.catalog()
        assert catalog.all()[0].description == description
        catalog.save()
