"""What holds for a whole model, whatever its operators."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.graph import interface, schemas, shapes, walk
from modelbuild.graph.opsets import registry, versions
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import Session


def ops(model):
    return [node.op_type for node in walk.nodes(model)]


def test_nodes_can_be_traced_to_their_source(parse, converted):
    model = parse(
        20, "g (float[2,3,4] x) => (float[2,3,4] y) { [soft] s = Softmax<axis=1>(x) [act] y = Gelu(s) }"
    )
    for node in model.graph.node:
        node.doc_string = f"blocks.{node.name}"
    before = model.SerializeToString()
    result = converted(model, 11)
    assert [node.name for node in result.graph.node[:3]] == ["soft/Transpose", "soft", "soft/Transpose_1"]
    assert result.graph.node[2].output == ["s"]
    assert all(node.doc_string == f"blocks.{node.name.split('/')[0]}" for node in result.graph.node)
    assert model.SerializeToString() == before


def test_new_names_avoid_those_of_the_model(parse, converted):
    text = """g (float[3] x) => (float[3] y) <float "a/constant" = {2}> {
        [a] "a/Div_output_0" = Gelu(x)
        ["a/Div"] y = Mul("a/Div_output_0", "a/constant") }"""
    names = [node.name for node in converted(parse(20, text), 11).graph.node]
    assert len(set(names)) == len(names)


def test_lowering_writes_the_lowest_ir_version(parse):
    result = to_opset(parse(20, "g (float[3] x) => (float[3] y) { y = Relu(x) }"), 11)
    assert result.ir_version == 6
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("", 11)]


def test_every_refused_node_is_named_at_once(parse):
    text = """g (float[2,3] x, int64[1] axes, int32[2] i) => (float[] a, float[] b, int32[2] c) {
        [first] a = ReduceSum(x, axes)
        [second] b = ReduceSum(x, axes)
        c = BitwiseNot(i)
        [unread] d = BitwiseNot(i) }"""
    with pytest.raises(BuildError) as error:
        to_opset(parse(18, text), 11)
    assert str(error.value).splitlines()[:3] == [
        "3 nodes cannot go from opset 18 to 11:",
        '  ReduceSum "first", "second": its input `axes` is not a constant.',
        '  BitwiseNot "c": the operator first appears in opset 18.',
    ]


@pytest.mark.parametrize(
    ("opset", "target", "node", "reason"),
    [
        (21, 19, "QuantizeLinear<block_size=2>(x, x)", "block_size=2 needs opset 21"),
        (13, 11, "Cast<to=16>(x)", "bfloat16"),
        (11, 13, "Unsqueeze(x, x)", "2 inputs, which it cannot have in the model's own opset 11"),
        (13, 11, "Squeeze<axes=[0]>(x)", "the attribute axes, which it cannot have"),
        (13, 11, "Concat(x, x)", "it lacks `axis`"),
        (11, 13, "Gelu(x)", "opset 11 has no such operator"),
        (13, 11, "Relu(nowhere)", 'nothing gives its input "nowhere"'),
        (6, 11, "Add<broadcast=1>(x, x)", "no rule is known for what opset 7 changed"),
        (8, 11, "BatchNormalization<spatial=0>(x, x, x, x, x)", "`repair` mends this"),
        (16, 11, "RoiAlign(x, x, x)", "half_pixel coordinates need opset 16"),
    ],
)
def test_a_node_is_never_relabelled(parse, opset, target, node, reason):
    model = parse(opset, f"g (float[1,1,1] x) => (y) {{ y = {node} }}")
    with pytest.raises(BuildError, match=reason):
        to_opset(model, target)


@pytest.mark.parametrize(
    ("opset", "target", "words"), [(13, 6, "from 7 to"), (13, 99, "from 7 to"), (99, 11, "99")]
)
def test_opsets_out_of_range_are_refused(parse, opset, target, words):
    with pytest.raises(BuildError, match=words):
        to_opset(parse(opset, "g (float[3] x) => (float[3] y) { y = Relu(x) }"), target)


def test_tables_and_rules_name_only_versions_that_exist():
    tables = [
        (op, v) for table in (versions.SAME, versions.WIDER) for v, ops in table.items() for op in ops.split()
    ]
    assert [
        (op, v) for op, v in [*tables, *registry.DOWN, *registry.UP] if v not in schemas.history()[op]
    ] == []
    assert len(set(tables)) == len(tables)


def test_versions_listed_as_equal_keep_their_defaults():
    for table in (versions.SAME, versions.WIDER):
        for version, names in table.items():
            for op in names.split():
                old, new = schemas.defaults(op, version - 1), schemas.defaults(op, version)
                if (op, version) not in registry.UP:
                    assert old.items() <= new.items(), (op, version)


@pytest.mark.parametrize("target", [11, 13, 21])
def test_subgraphs_are_converted_with_what_they_read_from_outside(parse, converted, target):
    text = """g (float[2,3,4] x) => (float[2,3,4] y) <int64[1] axes = {1}, int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = body (int64 i, bool c, float[2,3,4] v) => (bool d, float[2,3,4] w) {
            d = Identity(c)
            early = LessOrEqual(i, i)
            w = If(early) <
                then_branch = yes () => (float[2,3,4] r) {
                    m = ReduceMean(v, axes) t = Sub(v, m) r = Mish(t) },
                else_branch = no () => (float[2,3,4] r) { t = Softmax<axis=0>(x) r = HardSwish(t) }>
        }> }"""
    result = converted(parse(18, text), target)
    assert ("Mish" in ops(result)) == (target == 21)


@pytest.mark.parametrize("target", [11, 18])
def test_local_functions_are_inlined_with_their_attributes(parse, converted, target):
    text = """g (float[2,3,4] x) => (float[2,3,4] y) { h = local.block<axis=1>(x) y = local.block<axis=0>(h) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        block <axis, alpha: float = 0.3> (a) => (b) {
            s = Softmax<axis: int = @axis>(a)
            m = local.act(s)
            d = Sub(a, m)
            b = LeakyRelu<alpha: float = @alpha>(d) }
        <domain: "local", opset_import: ["" : 17]>
        act (a) => (b) { b = HardSwish(a) }"""
    result = converted(parse(18, text), target)
    assert not result.functions
    assert result.graph.node[-1].name == "block/LeakyRelu_1"
    assert [entry.domain for entry in result.opset_import] == [""]


def test_a_function_may_hold_a_subgraph(parse):
    text = """g (float[3] x, bool c) => (float[3] y, float[3] z) { h, z = local.f(x, c) y = local.f(h, c) }
        <domain: "local", opset_import: ["" : 18]>
        f (a, c) => (b, same) {
            same = Identity(a)
            b = If(c) <then_branch = t () => (float[3] x) { x = Mish(a) },
                       else_branch = e () => (float[3] x) { x = Neg(a) }> }"""
    model = parse(18, text)
    model.graph.node[1].output.append("unread")
    result = to_opset(model, 11)
    x = np.float32([1, -2, 3])
    assert shapes.problem(result) is None
    assert {k: v.tolist() for k, v in Session(result)({"x": x, "c": np.array(False)}).items()} == {
        "y": x.tolist(),
        "z": x.tolist(),
    }


@pytest.mark.parametrize(
    ("last", "words"), [("local.f0(a)", "call themselves"), ("Neg(a)", "more than 500,000")]
)
def test_functions_that_never_end_are_refused(parse, last, words):
    head = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    functions = [
        f"{head} f{n} (a) => (b) {{ h = local.f{n + 1}(a) b = local.f{n + 1}(h) }}" for n in range(30)
    ]
    text = f"g (float[3] x) => (float[3] y) {{ y = local.f0(x) }} {' '.join(functions)}"
    with pytest.raises(BuildError, match=words):
        to_opset(parse(18, f"{text} {head} f30 (a) => (b) {{ b = {last} }}"), 11)


def test_a_function_in_a_clashing_opset_is_refused(parse):
    text = """g (float[2,3,4] x) => (float[2,3,4] y) { y = local.f(x) }
        <domain: "local", opset_import: ["" : 11]> f (a) => (b) { b = Softmax(a) }"""
    with pytest.raises(
        BuildError, match="function f is in opset 11 and the model in opset 18, where Softmax"
    ):
        to_opset(parse(18, text), 13)


def test_other_domains_are_left_alone(parse, converted):
    text = "g (float[2,3] x) => (float[2,3] y) { h = com.microsoft.Gelu(x) y = Softmax<axis=0>(h) }"
    assert converted(parse(18, text), 11).graph.node[0].domain == "com.microsoft"


@pytest.mark.parametrize("stale", ["float[1,4,2]", "float[N,4,9]"])
def test_stale_sizes_are_not_baked_in(parse, stale):
    text = """g (float[N,4,2] x) => (float[N,4,2] y) <float[4] s = {1,2,3,4}, %s h> {
        r = Shape(x) h = Reshape(x, r) y = GroupNormalization<num_groups=2>(h, s, s) }"""
    inputs = {"x": np.arange(24, dtype=np.float32).reshape(3, 4, 2)}
    expected = Session(parse(21, text % "float[N,4,2]"))(inputs)["y"]
    result = to_opset(parse(21, text % stale), 11)
    result.graph.ClearField("value_info")
    np.testing.assert_allclose(Session(result)(inputs)["y"], expected, atol=1e-5)


def test_axes_that_are_computed_from_constants_count_as_constant(parse, converted):
    text = """g (float[2,3] x) => (float[2,1] y) {
        one = Constant<value_int=1>() flat = Constant<value_ints=[-1]>() axes = Reshape(one, flat)
        y = ReduceMax(x, axes) }"""
    assert ops(converted(parse(18, text), 11)) == ["ReduceMax"]


def test_a_long_chain_needs_no_recursion(parse):
    chain = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(1500))
    text = f"g (float[2,3] x) => (float[2,1] y) <int64[1] t0 = {{1}}> {{ {chain} y = ReduceMax(x, t1500) }}"
    assert ops(to_opset(parse(18, text), 11)) == ["ReduceMax"]


@pytest.mark.parametrize("name", ["inception_v1", "squeezenet", "shufflenet"])
def test_model_zoo_files_come_up(name):
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    assert model.ir_version == 3
    result = to_opset(model, 21)
    assert shapes.problem(result) is None
    assert [value.name for value in result.graph.input] == [port.name for port in interface.inputs(model)]
    (port,) = interface.inputs(model)
    inputs = {port.name: np.random.RandomState(0).rand(*port.shape).astype(np.float32)}
    for actual, expected in zip(
        Session(result)(inputs).values(), Session(model)(inputs).values(), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
