"""The step as a build sees it: its interface, its record and its errors."""

import dataclasses

import numpy as np
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.check.reduce import trial
from modelbuild.check.verify import compare, seeded
from modelbuild.check.verify.samples import Sample
from modelbuild.graph import files, interface
from modelbuild.graph.lower import lower
from modelbuild.graph.rewrites import elementwise
from modelbuild.targets.myriad import legalize

GATE = 'gate (float[N,4] x) => (float[N,4] y) { ["block.act"] a = Selu(x)  ["block.scale"] y = Mul(a, W4) }'


@pytest.fixture
def run(tmp_path):
    def run(model, samples=None):
        bench = trial.Bench(tmp_path, model, samples or seeded.of_model(model))
        return bench.run(legalize.step(trial.MODEL, trial.SAMPLES, None)), files.load(tmp_path / "legalize")

    return run


def test_the_record_names_each_rewrite_and_the_users_nodes(run, parse):
    result, _ = run(parse(GATE, 17))
    assert result.summary.startswith("opset 17 to 12, selu x1; verified")
    assert result.facts["rewrites"] == [
        {"name": "selu", "rule": "Selu becomes gamma * Elu.", "count": 1, "nodes": ["block.act"]}
    ]


def test_a_dynamic_batch_becomes_1_with_a_note(run, parse):
    result, model = run(parse(GATE))
    assert result.notes == ["the dynamic batch of x is fixed at 1"]
    assert list(map(str, [*interface.inputs(model), *interface.outputs(model)])) == [
        "x float32[1,4]",
        "y float32[1,4]",
    ]


def test_samples_of_another_batch_size_do_not_prevent_the_check(run, parse):
    ones = np.ones((3, 4), np.float32)
    result, _ = run(parse(GATE), [Sample({"x": ones}, {"y": ones})])
    assert result.verification["samples"] == 2


def test_another_dynamic_size_is_refused_with_the_line_to_add(parse):
    with pytest.raises(BuildError, match=r"set_shapes: \{image: \[1, 3, 224, 224\]\}"):
        legalize.legalize(
            parse("g (float[N,3,H,W] image, float[N] k) => (float[N,3,H,W] y) { y = Relu(image) }")
        )


def test_a_wrong_rewrite_fails_the_step(run, parse, monkeypatch):
    monkeypatch.setattr(elementwise, "GAMMA", 1.06)
    with pytest.raises(compare.Mismatch, match='legalisation changes the output "y"'):
        run(parse(GATE))


def test_a_graph_that_only_needs_folding_is_not_run_again(run, parse):
    result, model = run(
        parse("g (float[2,3] x) => (float[2,3] y) { s = Shape(x)  r = Relu(x)  y = Reshape(r, s) }")
    )
    assert (result.summary, result.verification) == ("nothing to rewrite", {})
    assert [(node.op_type, *node.output) for node in model.graph.node] == [("Relu", "y")]


def test_new_nodes_bear_the_users_names_and_module(run, parse):
    source = parse(GATE, 17)
    source.graph.node[0].doc_string = "features.3"
    _, model = run(source)
    described = [(node.name, node.doc_string) for node in model.graph.node]
    assert described == [
        ("block.act/Elu", "features.3"),
        ("block.act/Mul", "features.3"),
        ("block.scale", ""),
    ]
    assert model.graph.node[1].output == ["a"]


def test_outputs_that_are_inputs_constants_or_twins_keep_their_names_and_order(legalized):
    legal = legalized("""g (float[4] x, float[4] unused)
        => (float[4] d, float[4] c, float[4] b, float[4] a, float[4] k) {
        a = Abs(x)  b = Abs(x)  c = Identity(x)  d = Identity(a)  k = Neg(W4) }""")
    assert [port.name for port in interface.outputs(legal.model)] == ["d", "c", "b", "a", "k"]
    assert [port.name for port in interface.inputs(legal.model)] == ["x", "unused"]


def test_random_numbers_are_neither_folded_nor_merged(parse):
    text = """g (float[4] x) => (float[4] y) {
        a = RandomNormal<shape=[4]>()  b = RandomNormal<shape=[4]>()  y = Sum(x, a, b) }"""
    assert len(legalize.legalize(parse(text)).model.graph.node) == 3


def test_each_node_is_offered_to_the_rewrites_once(parse):
    offers = []
    counting = dataclasses.replace(
        elementwise.selu, forms=frozenset(), apply=lambda node, b: offers.append(node)
    )
    body = " ".join(f"t{index + 1} = Selu(t{index})" for index in range(500))
    lower(parse(f"g (float[4] t0) => (float[4] t500) {{ {body} }}"), lacks=["Selu"], rewrites=[counting])
    assert len(offers) == 3 * 500
