"""What holds for every step: how it is written, checked and reported."""

import numpy as np
import onnx
import pydantic
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.edit.surgery.plan import Item

RELU = """g (float[2,3] x) => (float[2,3] y, float[2,3] z) {
    [copy] a = Identity(x)  [Relu_1041] y = Relu(a)  [negate] z = Neg(x)
}"""


def test_a_step_that_changes_results_fails_naming_itself_and_the_output(operate):
    # Only a negative input shows this one.
    with pytest.raises(BuildError, match=r'(?s)changes the output "y".*changes_results') as error:
        operate(RELU, "[simplify, remove_nodes: {nodes: {op: Relu}}]")
    assert error.value.key == ("surgery", 1, "remove_nodes")


def test_a_step_that_says_so_may_change_results(operate, signed):
    done = operate(RELU, "[{remove_nodes: {nodes: {op: Relu}}, changes_results: true}, simplify]")
    x = signed(2, 3)
    np.testing.assert_array_equal(done(x=x)[0], x)
    assert "changes results" in done.result.notes[0]
    assert "verified" not in done.result.summary


def test_a_model_must_still_be_valid_after_a_step_that_changes_results(operate):
    steps = "[{set_attribute: {nodes: {op: Softmax}, name: axis, value: 5}, changes_results: true}]"
    with pytest.raises(BuildError, match=r"not valid ONNX.*axis"):
        operate("g (float[2,3] x) => (float[2,3] y) { y = Softmax(x) }", steps)


def test_each_step_reports_the_nodes_added_and_removed(operate):
    done = operate(RELU, "[simplify, replace: {nodes: negate, fragment: 'b = Sub(a, a)  c = Sub(b, a)'}]")
    assert done.result.notes == [
        "1 (simplify): 0 nodes added, 1 removed (1 Identity); verified, error 0",
        "2 (replace): 2 nodes added (2 Sub), 1 removed (1 Neg); verified, error 0",
    ]
    assert done.result.summary == "3 -> 3 nodes, verified, error 0"


@pytest.mark.parametrize(
    ("step", "key", "hint"),
    [
        ("remove_nodes: {nodes: {name: Relu_1401}}", ("nodes", "name", 0), "Closest: Relu_1041"),
        ("remove_nodes: {nodes: [copy, negat]}", ("nodes", "name", 1), "Closest: negate"),
        ("remove_nodes: {nodes: {op: [Neg, Rellu]}}", ("nodes", "op", 1), "Closest: Relu"),
        ("remove_nodes: {nodes: {op: Conv}}", ("nodes", "op"), "There are: Identity, Neg, Relu"),
        ("remove_nodes: {nodes: Relu}", ("nodes", "name", 0), "write `op: Relu`"),
        ("extract: {outputs: [y, zz]}", ("outputs", 1), "Closest: z"),
        ("extract: {outputs: negate}", ("outputs", 0), "is a node.*gives: z"),
        ("rename: {yy: out}", ("yy",), "Closest: y"),
        ("set_shapes: {xx: [1, 3]}", ("xx",), "Closest: x"),
        ("add_outputs: [aa]", (0,), "Closest: a"),
        ("simplify: {skip: fuse_bn_in_conv}", ("skip", 0), "Closest: fuse_bn_into_conv"),
        ("block_mvn", (), "no normalization.*Identity, Neg, Relu"),
    ],
)
def test_a_wrong_name_gets_the_closest_and_its_place_in_the_recipe(operate, step, key, hint):
    with pytest.raises(BuildError, match=hint) as error:
        operate(RELU, f"[{step}]")
    assert error.value.key == ("surgery", 0, step.split(":")[0], *key)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("simplfy", "Closest: simplify"),
        ({"simplify": None, "repair": None}, "an item is one step"),
        ({"changes_results": True}, "name a step"),
        ({"simplify": {"changes_results": True}}, "goes beside `simplify`"),
        ("set_opset", "give the version"),
        ("extract", "give `inputs`, `outputs` or both"),
        ({"merge": {"connect": {"a": "b"}}}, "either `recipe` or `onnx`"),
    ],
)
def test_a_badly_written_item_is_refused(item, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        Item.model_validate(item)


def test_a_step_on_a_model_that_does_not_run_is_not_called_checked(operate, model_of):
    model = model_of(
        "g (float[2] x) => (float[2] y) <float[2] b> { a = Neg(x)  b = my.Plugin(a)  y = Relu(b) }"
    )
    model.opset_import.add(domain="my", version=1)
    with pytest.raises(BuildError, match="cannot be checked"):
        operate(model, "[remove_nodes: {nodes: {op: Plugin}}]")
    assert operate(model, "[{remove_nodes: {nodes: {op: Plugin}}, changes_results: true}]").ops == [
        "Neg",
        "Relu",
    ]
    assert "verified" in operate(model, "[extract: {outputs: a}]").result.summary
    assert "nothing could be compared" in operate(model, "[extract: {inputs: b}]").warnings


def test_a_model_that_needs_particular_inputs_is_checked_on_the_recipes_arrays(operate, tmp_path, signed):
    graph = "g (float[143] x, int64[2] size) => (float[?,?] y) { a = Identity(x)  y = Reshape(a, size) }"
    with pytest.raises(BuildError, match="needs particular inputs"):
        operate(graph, "[simplify]")
    np.savez(tmp_path / "sample.npz", x=signed(143), size=[11, 13])
    assert "1 removed (1 Identity); verified" in operate(graph, "[simplify]", arrays=tmp_path).notes


def test_edits_keep_the_ir_version_the_metadata_and_each_nodes_module(operate, model_of):
    model = model_of(RELU, opset=11)
    model.ir_version = 6
    model.graph.node[1].doc_string = "head.relu"
    onnx.helper.set_model_props(model, {"classes": "cat,dog"})
    done = operate(model, "[remove_nodes: {nodes: copy}, simplify, repair]").model
    assert done.ir_version == 6
    assert [(each.key, each.value) for each in done.metadata_props] == [("classes", "cat,dog")]
    assert done.graph.node[0].doc_string == "head.relu"


def test_large_weights_survive_edits_in_the_main_graph_and_in_a_branch(operate, model_of, signed):
    model = model_of("""g (float[1,64] x, bool c) => (float[1,64] y) {
        [copy] i = Identity(x)  a = MatMul(i, both)
        y = If(c) <then_branch = t () => (float[1,64] p) { p = MatMul(a, both) },
                   else_branch = e () => (float[1,64] q) { q = MatMul(a, inner) }>
    }""")
    weights = {name: signed(64, 64) for name in ("both", "inner")}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    done, x = operate(model, "[remove_nodes: {nodes: copy}]"), signed(1, 64)
    np.testing.assert_allclose(done(x=x, c=False), x @ weights["both"] @ weights["inner"], atol=1e-3)
    assert done.model.ByteSize() < 1.1 * model.ByteSize()


@pytest.mark.parametrize(
    "nodes",
    [
        "m = Greater(x, t)  c = Compress<axis=0>(x, m)",
        "d = Sub(x, t)  c = Relu(d)",
        "d = Sub(x, t)  c = Sqrt(d)",
    ],
    ids=["empty", "zero", "NaN"],
)
def test_an_output_that_noise_leaves_dead_is_checked_on_samples_or_other_inputs(operate, tmp_path, nodes):
    graph = """g (float[16] x) => (float[N] y, float[16] z) <float t = {%s}, float k = {2}> {
        %s  y = Mul(c, k)  z = Relu(x)
    }"""
    steps = "[set_constant: {name: k, value: -7}]"
    with pytest.raises(BuildError, match="changes the output"):
        operate(graph % (10, nodes), steps)
    assert "verified but for y" in operate(graph % (1e6, nodes), steps).result.summary
    np.save(tmp_path / "a.npy", np.arange(16) * 1e6)
    with pytest.raises(BuildError, match="changes the output"):
        operate(graph % (1e6, nodes), steps, arrays=tmp_path)


RELU6 = """g (float[N,3,8,8] x) => (float[N,3,8,8] y) <float lo = {0}, float hi = {6}, float k = {0.1}> {
    c = Mul(x, k)  r = Relu(c)  y = Clip(r, lo, hi)
}"""


@pytest.mark.parametrize(
    ("before", "name"),
    [
        ("", "x"),
        ("rename: {x: image}, ", "image"),
        ("set_shapes: {x: [2, 3, 8, 8]}, ", "x"),
        ("extract: {inputs: c}, ", "c"),
    ],
)
def test_a_step_is_checked_in_the_feeds_range(operate, before, name):
    steps = f"[{before}remove_nodes: {{nodes: {{op: Clip}}}}]"
    operate(RELU6, steps, preprocess={name: {"feed": {"dtype": "uint8"}, "divide": 255}})
    with pytest.raises(BuildError, match="changes the output"):
        operate(RELU6, steps, preprocess={name: {"feed": {"dtype": "uint8"}}})


def test_one_step_may_have_a_tolerance_of_its_own(operate):
    step = "set_constant: {name: k, value: 0.1001}"
    assert operate(RELU6, f"[{{{step}, tolerance: 0.01}}]").result.verification["tolerance"] == 0.01
    with pytest.raises(BuildError, match="changes the output"):
        operate(RELU6, f"[{{simplify: {{}}, tolerance: 0.01}}, {step}]")
