"""Rules that compute geometry, on random attributes, against onnxruntime and NumPy."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from modelbuild.graph import einsum
from modelbuild.graph.edit import Editor
from modelbuild.graph.opsets.convert import to_opset
from modelbuild.graph.run import Session

seeded = settings(max_examples=60)
one_of = st.sampled_from


def pair(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


def listed(values):
    return ",".join(map(str, values))


@seeded
@given(
    st.data(),
    one_of(["MaxPool", "AveragePool", "LpPool"]),
    pair(7, 10),
    pair(1, 3),
    pair(1, 4),
    st.booleans(),
)
def test_pools(parse, converted, data, op, size, kernel, strides, ceil):
    pads = [data.draw(st.integers(0, each - 1)) for each in kernel * 2]
    dilations = data.draw(pair(1, 2) | st.just([1, 1]))
    target = data.draw(one_of([7, 11, 19])) if op != "MaxPool" or dilations == [1, 1] else 11
    extra = f", count_include_pad={data.draw(st.integers(0, 1))}" if op == "AveragePool" else ""
    attributes = f"kernel_shape={kernel}, strides={strides}, pads={pads}, dilations={dilations}{extra}"
    text = f"g (float[N,2,{listed(size)}] x) => (y) {{ y = {op}<{attributes}, ceil_mode={ceil:d}>(x) }}"
    model = onnx.shape_inference.infer_shapes(parse(22, text))
    converted(model, target, N=2)


@seeded
@given(
    size=pair(2, 9),
    new=pair(2, 12),
    mode=one_of(["nearest", "linear", "cubic"]),
    coordinates=one_of(
        ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    ),
    rounding=one_of(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    by=one_of(["scales", "stretch", "not_larger", "not_smaller"]),
    antialias=st.booleans(),
    exclude=st.booleans(),
    target=one_of([9, 11, 18]),
)
def test_resize(parse, converted, size, new, mode, coordinates, rounding, by, antialias, exclude, target):
    ratios = [n / s for n, s in zip(new, size, strict=True)]
    if by.startswith("not_"):
        ratios = [min(ratios) if by == "not_larger" else max(ratios)] * 2
    # onnxruntime copies an axis whose size stays the same, whatever its scale.
    assume(all(abs(s * ratio - s) > 0.6 and s * ratio > 1.6 for s, ratio in zip(size, ratios, strict=True)))
    attributes = f'mode="{mode}", coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}"'
    attributes += f", axes=[2,3], antialias={antialias and mode != 'nearest':d}"
    attributes += f", exclude_outside={exclude and mode == 'cubic':d}"
    if by == "scales":
        scales = [(n + 0.37) / s for n, s in zip(new, size, strict=True)]
        constant, node = f"float[2] s = {{{listed(scales)}}}", f"Resize<{attributes}>(x, , s)"
    else:
        constant = f"int64[2] s = {{{listed(new)}}}"
        node = f'Resize<{attributes}, keep_aspect_ratio_policy="{by}">(x, , , s)'
    model = parse(19, f"g (float[1,2,{listed(size)}] x) => (float[1,2,H,W] y) <{constant}> {{ y = {node} }}")
    converted(model, target, tolerance=1e-4)


@seeded
@given(
    mode=one_of(["nearest", "linear", "cubic"]),
    padding=one_of(["zeros", "border", "reflection"]),
    corners=st.booleans(),
    size=pair(2, 6),
    dynamic=st.booleans(),
)
def test_grid_sample_inside_and_outside_the_image(parse, converted, mode, padding, corners, size, dynamic):
    attributes = f'mode="{mode}", padding_mode="{padding}", align_corners={corners:d}'
    dims = "H,W" if dynamic else listed(size)
    text = f"""g (float[N,3,{dims}] x, float[N,4,5,2] grid) => (float[N,3,4,5] y) {{
        y = GridSample<{attributes}>(x, grid) }}"""
    converted(parse(20, text), 11, tolerance=1e-4, N=2, H=size[0], W=size[1])


@st.composite
def contractions(draw):
    sizes = dict(zip("abcdE", draw(st.permutations([1, 2, 2, 3, 4])), strict=True))
    terms = draw(st.lists(st.text("abcdE", max_size=4), min_size=1, max_size=3))
    output = draw(st.permutations(sorted(set("".join(terms)))))[: draw(st.integers(0, 4))]
    batches = [draw(one_of([[], [], [2], [1], [3, 1]])) for _ in terms] if draw(st.booleans()) else None
    dots = "..." if batches else ""
    equation = ",".join(dots + term for term in terms) + draw(one_of(["", f"->{dots}{''.join(output)}"]))
    shapes = [
        (batches[i] if batches else []) + [sizes[label] for label in term] for i, term in enumerate(terms)
    ]
    return equation, shapes


def einsum_model(parse, equation, shapes):
    inputs = [f"float[{listed(shape)}] x{i}" if shape else f"float x{i}" for i, shape in enumerate(shapes)]
    names = ",".join(f"x{index}" for index in range(len(shapes)))
    return parse(12, f'g ({",".join(inputs)}) => (y) {{ y = Einsum<equation="{equation}">({names}) }}')


def assert_is_einsum(model, equation, shapes):
    values = [
        np.asarray(np.random.RandomState(i).randn(*shape), np.float32) for i, shape in enumerate(shapes)
    ]
    actual = Session(model)({f"x{index}": value for index, value in enumerate(values)})["y"]
    np.testing.assert_allclose(actual, np.einsum(equation, *values), atol=1e-4, strict=True)


@settings(seeded, max_examples=150)
@given(contractions(), st.booleans())
def test_einsum(parse, contraction, dynamic):
    equation, shapes = contraction
    terms = equation.split("->")[0].replace("...", "").split(",")
    assume(not dynamic or all(len(set(term)) == len(term) for term in terms))
    declared = [[f"n{size}" if dynamic and size > 1 else size for size in shape] for shape in shapes]
    assert_is_einsum(to_opset(einsum_model(parse, equation, declared), 11), equation, shapes)


@pytest.mark.parametrize("equation", ["nlhd,nshd->nlsh", "nshd,nshv->nhdv"])
def test_einsum_decomposes_in_an_editor_too(parse, equation):
    shapes = [[1, 5, 2, 3], [1, 5, 2, 3]]
    editor = Editor(einsum_model(parse, equation, shapes))
    ((node, builder),) = editor.nodes()
    builder.replace(node, einsum.decompose(builder, equation, list(node.inputs)))
    assert_is_einsum(editor.model(), equation, shapes)
