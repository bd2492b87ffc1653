"""Forms of Resize that some targets lack."""

from modelbuild.graph.nodes import Node
from modelbuild.graph.opsets.resample import axes, resample
from modelbuild.graph.rewriter import Results, Rewriter, rewrite


@rewrite("Resize", any_shape=True)
def resize_by_matrices(node: Node, b: Rewriter) -> Results:
    """Resize becomes a constant matrix or a Gather for each axis."""
    return resample(node, b)


@rewrite("Resize:cubic", "Resize:antialias", "Resize:tensorflow", any_shape=True)
def resize_filter(node: Node, b: Rewriter) -> Results:
    """A cubic or antialiased Resize, or one by tf2onnx's old coordinates, is done one axis at a time."""
    asked = {
        "Resize:antialias": node["antialias"],
        "Resize:cubic": node["mode"] == "cubic",
        "Resize:tensorflow": node["coordinate_transformation_mode"] == "tf_half_pixel_for_nn",
    }
    return resample(node, b) if any(asked.get(form) for form in b.lacks) else None


@rewrite("Resize:irregular")
def irregular_resize(node: Node, b: Rewriter) -> Results:
    """An uncommon Resize becomes a constant matrix or a Gather for each axis.

    The common ones are given their sizes: an image's nearest pixel, rounded down, and its linear or cubic
    interpolation between pixel centres or corners.
    """
    x, shape = node.inputs[0], node.outputs[0].shape
    mode, coordinates = node["mode"], node["coordinate_transformation_mode"]
    is_image = x.rank == 4 and x.shape[:2] == shape[:2] and min(shape[2:] + x.shape[2:]) > 1
    if x.shape == shape or not is_image or node["antialias"] or not all(each.is_exact for each in axes(node)):
        return resample(node, b)
    if mode == "nearest":
        is_whole, rounding = not (shape[2] % x.shape[2] or shape[3] % x.shape[3]), node["nearest_mode"]
        is_common = (coordinates, rounding) == ("asymmetric", "floor") or (
            is_whole and coordinates.endswith("half_pixel") and rounding.startswith("round")
        )
        coordinates = "asymmetric"
    else:
        is_common = coordinates in ("align_corners", "half_pixel", "pytorch_half_pixel")
        if mode == "cubic":
            is_common &= (
                node["cubic_coeff_a"] == -0.75 and not node["exclude_outside"] and min(x.shape[2:]) >= 4
            )
        coordinates = coordinates.removeprefix("pytorch_")
    if not is_common:
        return resample(node, b)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    is_same = node.attrs == attributes and all(0 in each.shape for each in node.inputs[1:3] if each)
    return None if is_same else b.add("Resize", 13, [x, None, None, shape], attributes)
