"""Random chains of steps on random small graphs, compared with NumPy."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

BIAS = np.float32([0.5, -1, 2, 0])
CONSTANTS = """<float[4] bias = {0.5, -1, 2, 0}, float two = {2}, float eps = {0.1}, float zero = {0},
    int64[3] split = {1, 2, 2}, int64[2] join = {1, 4}, bool yes = {1}>"""


def _norm(x, _):
    centred = x - x.mean(1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(1, keepdims=True) + 0.1)


# Each block makes {y} of shape [1,4] from {a} and {b}.
BLOCKS = {
    "{y} = Tanh({a})": lambda a, b: np.tanh(a),
    "{y} = Identity({a})": lambda a, b: a,
    "{y} = Abs({a})": lambda a, b: abs(a),
    "{y} = Add({a}, bias)": lambda a, b: a + BIAS,
    "{y} = Max({a}, {b})": np.maximum,
    '{y} = Clip({a}, "", two)': lambda a, b: np.minimum(a, 2),
    "{y}_k = Neg(bias)  {y} = Mul({a}, {y}_k)": lambda a, b: a * -BIAS,
    "{y}_s = Reshape({a}, split)  {y}_t = Transpose <perm = [0, 2, 1]> ({y}_s)  {y} = Reshape({y}_t, join)": (
        lambda a, b: a[:, [0, 2, 1, 3]]
    ),
    """{y} = If(yes) <then_branch = t () => (float[1,4] {y}_p) {{ {y}_p = Add({a}, {b}) }},
        else_branch = e () => (float[1,4] {y}_q) {{ {y}_q = Abs({b}) }}>""": np.add,
    """{y}_m = ReduceMean <axes = [1]> ({a})  {y}_d = Sub({a}, {y}_m)  {y}_p = Pow({y}_d, two)
        {y}_v = ReduceMean <axes = [1]> ({y}_p)  {y}_e = Add({y}_v, eps)  {y}_r = Sqrt({y}_e)
        {y} = Div({y}_d, {y}_r)""": _norm,
}


def steps_for(done):
    """The steps that apply to a model, and keep its input's and its first output's meaning."""
    nodes = done.model.graph.node
    tensors = [node.output[0] for node in nodes if node.op_type not in ("Constant", "Shape")]
    fresh = f"name {len(done.model.SerializeToString())}/:0"
    inner = st.sampled_from(tensors).filter(lambda name: name != "y")
    steps = [
        st.sampled_from(["simplify", "repair", "infer_shapes", {"extract": {"outputs": "y"}}]),
        st.sampled_from([11, 13, 18]).map(lambda version: {"set_opset": version}),
        st.sampled_from([1, 3, "N"]).map(lambda batch: {"set_shapes": {"x": [batch, 4]}}),
        st.sampled_from(tensors).map(lambda name: {"add_outputs": name}),
        st.sampled_from(tensors).map(lambda name: {"insert": {"after": name, "fragment": "o = Identity(i)"}}),
    ]
    if len(tensors) > 1:
        steps.append(inner.map(lambda name: {"rename": {name: fresh}}))
    needing = {
        "Identity": {"remove_nodes": {"nodes": {"op": "Identity"}}},
        "Abs": {"replace": {"nodes": {"op": "Abs"}, "fragment": "n = Neg(i)  o = Max(i, n)"}},
        "Add": {"cast_around": {"nodes": {"op": "Add"}, "to": "float64"}},
        "Pow": "block_mvn",
    }
    is_norm_whole = "Cast" not in done.ops
    steps += [
        st.just(step) for op, step in needing.items() if op in done.ops and (op != "Pow" or is_norm_whole)
    ]
    return st.one_of(steps)


@settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_a_random_chain_of_steps_keeps_what_a_random_graph_computes(operate, data):
    x = np.random.RandomState(0).standard_normal((3, 4)).astype(np.float32)
    values, lines = {"x": x}, []
    for name in [*(f"t{index}" for index in range(data.draw(st.integers(1, 6)))), "y"]:
        block, a, b = (
            data.draw(st.sampled_from(list(BLOCKS))),
            list(values)[-1],
            data.draw(st.sampled_from(list(values))),
        )
        lines.append(block.format(y=name, a=a, b=b))
        values[name] = BLOCKS[block](values[a], values[b])
    graph = f"g (float[1,4] x) => (float[1,4] y) {CONSTANTS} {{ {' '.join(lines)} }}"
    done = operate(graph, ["infer_shapes"])
    for _ in range(4):
        done = operate(done.model, [data.draw(steps_for(done))])
        assert "verified" in done.result.summary
    rows = 1 if done.shapes("input")["x"][0] == 1 else 3
    outputs = done(x=x[:rows])
    np.testing.assert_allclose(
        outputs[0] if isinstance(outputs, list) else outputs, values["y"][:rows], atol=1e-4
    )
