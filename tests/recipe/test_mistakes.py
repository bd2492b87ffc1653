"""A mistake, or a recipe past a limit, gets one message with the file, the line and the cause."""

import pytest

from modelbuild.api.errors import BuildError
from modelbuild.recipe import document, names

SOURCE = "source: {onnx: net.onnx}\n"
IMAGE = SOURCE + "preprocess:\n  image:\n    model: {color: RGB}\n"
TORCH = "source: {torch: {factory: a.py:f}}\nexport:\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
LONG = "x" * 100_000
TEN = list(range(10))

MISTAKES = [
    (SOURCE + "targets:\n  myriad:\n    shavs: 4", 4, 'myriad.shavs: unknown key "shavs". Closest: shaves'),
    (SOURCE + "targets:\n  onnx: {precision: fp61}", 3, "Closest: fp16"),
    (SOURCE + "targets:\n  myriad: {shaves: four}", 3, 'should be a whole number, not "four"'),
    (SOURCE + "targets: [onnx]", 2, "should be a mapping, not a list"),
    (SOURCE + "targets:\n  onnx:\ntargets:", 4, '"targets" is given twice, here and on line 2'),
    (SOURCE + "targets:\n\tonnx:", 3, "there is a tab here"),
    (SOURCE + "default:\xa0true\ntargets:", 2, "no-break space"),
    (SOURCE + "targets:\n\xa0\xa0onnx:", 3, "no-break space"),
    (TORCH + "  inputs: {x: [1, 3]}", 3, "{shape: [...]}"),
    (SOURCE + "surgery: [simplify\ntargets:", 3, "not valid YAML"),
    (SOURCE + "surgery:\n  - repair\n  - simplfy", 4, "Closest: simplify"),
    (SOURCE + "surgery:\n  - extract:\n      output: y", 4, "surgery 1 (extract.output)"),
    (IMAGE + "    mean: [1, 2]", 3, "`mean` has 2 numbers, and the model's input has 3 channels"),
    (IMAGE + "    std: [1, 0, 1]", 5, "std 2: this cannot be 0"),
    (IMAGE + "    std: .nan", 5, "number"),
    (IMAGE + "    resize: crop", 3, "`resize` needs the size"),
    (TORCH + "  inputs:\n    x: {shape: [-1, 3]}", 4, "a name such as `batch`"),
    (TORCH + "  opset: 11", 2, "`inputs` is missing"),
    ("source:\n  torch: {factory: net.py}", 2, "write FILE:CALLABLE"),
    ("source:\n  hub: {repo: ./nowhere, model: f}", 2, "there is no folder recipes/nowhere"),
    ("source:\n  onnx: {url: a.onnx, sha256: 7735}", 2, "64 hexadecimal digits"),
    ("source: {onnx: a.onnx, tflite: a.tflite}", 1, "give one kind"),
    ("targets: {onnx: }", 1, "`source` is missing"),
    ("", 1, "a recipe is a mapping"),
    (SOURCE + "format: 2", 2, "Upgrade modelbuild"),
    (SOURCE + "extends: net.yaml", 2, "this is a loop"),
    (SOURCE + "extends: nett.yaml", 2, "Closest: net.yaml"),
    (SOURCE + "description: !!python/name:os.getcwd ''", 2, "cannot use the tag"),
    (SOURCE + "format: !!int ''", 2, "not a valid int"),
    (f"{SOURCE}description: café, and so on".encode("latin-1"), 2, "not UTF-8"),
    (SOURCE + "matrix: {shaves: [4]}\ndescription: $shave", 2, "nothing uses this axis"),
    (SOURCE + "matrix: {a: [4, 4]}\ndescription: $a", 2, 'both be named "net-4"'),
    ("#" * (document.MOST_BYTES + 1), 1, "1 MiB"),
    ("a: " + "[" * 5000, 1, "50 levels"),
    ("a: &a [*a]", 1, "50 levels"),
    (f"a: &a {LONG}\nb: [{'*a, ' * 200}]", 1, "with its aliases expanded"),
    (f"matrix: {dict.fromkeys('abcd', TEN)}\nx: $a$b$c$d", 1, "10,000 recipes"),
    (f"matrix: {{a: [{LONG}]}}\nx: {'$a' * 100}", 1, "filled in pass the limit"),
]


@pytest.mark.parametrize(("text", "line", "words"), MISTAKES, ids=[words for *_, words in MISTAKES])
def test_a_mistake_is_told_with_its_line(recipes, text, line, words):
    with pytest.raises(BuildError) as caught:
        recipes.of(text)
    assert str(caught.value).startswith(f"recipes/net.yaml:{line}: ")
    assert words in str(caught.value)


def test_aliases_that_double_are_refused(recipes):
    with pytest.raises(BuildError, match="with its aliases expanded"):
        recipes.of(BOMB)


def test_a_mistake_is_told_in_the_file_that_wrote_it(recipes):
    recipes.write("_base", SOURCE + "targets:\n  myriad: {shaves: many}")
    with pytest.raises(BuildError, match=r"^recipes/_base.yaml:3: targets.myriad.shaves"):
        recipes.of("extends: _base.yaml\ntargets: {onnx: }")
    with pytest.raises(BuildError, match=r"^recipes/net.yaml:2: targets.myriad.shaves"):
        recipes.of("extends: _base.yaml\ntargets: {myriad: {shaves: few}}")


def test_two_recipes_of_one_name_spoil_no_other(recipes):
    for name in ("net", "old/net", "other"):
        recipes.write(name, SOURCE)
    with pytest.raises(BuildError, match=r"recipes/old/net.yaml:1: two recipes .* recipes/net.yaml"):
        recipes.load("net")
    assert recipes.load("other").source.onnx.url == "recipes/net.onnx"


@pytest.mark.parametrize("name", ["clean", "a:b", "a=b", "../a", "a\\b", "..", "-n", "", "é" * 101])
def test_a_name_that_is_no_task_or_no_folder_is_refused(name):
    with pytest.raises(BuildError, match="name"):
        names.check(name)


def test_a_matrix_value_cannot_lead_out_of_the_artifacts(recipes):
    recipes.write("net", "matrix: {file: [../../a.onnx]}\nsource: {onnx: $file}")
    assert [entry.name for entry in recipes.catalog().all()] == ["net-.._.._a.onnx"]
