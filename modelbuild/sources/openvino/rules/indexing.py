"""Slices, gathers, scatters and sorting."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import END, CannotRewrite, Tensor
from modelbuild.sources.openvino.layer import Emitter, Layer, choose, translates


@translates("Slice")
def slice_(layer: Layer, b: Emitter) -> Tensor:
    start, stop, step = map(b.vector, layer.inputs[1:4])
    axes = layer.axes(4) if layer.input(4) else range(start.size(0))
    return b.op("Slice", layer.inputs[0], start, stop, axes, step)


@translates("StridedSlice")
def strided_slice(layer: Layer, b: Emitter) -> Tensor:
    """NumPy's indexing. Each mask has a flag for each entry of the index."""
    x, begin, end = layer.inputs[0], b.vector(layer.inputs[1]), b.vector(layer.inputs[2])
    count = begin.size(0)
    from_start, to_end, is_new, shrinks, is_ellipsis = (
        np.array([*layer[f"{name}_mask"], *[0] * count][:count], bool)
        for name in ("begin", "end", "new_axis", "shrink_axis", "ellipsis")
    )
    steps = np.where(shrinks, 1, layer.integers(3, "stride") if layer.input(3) else 1)
    reads = ~is_new & ~is_ellipsis
    skipped = is_ellipsis * (x.rank - reads.sum())
    axes, places = np.cumsum(reads + skipped) - 1, np.cumsum((~is_ellipsis & ~shrinks | is_new) + skipped) - 1
    if len(cut := np.flatnonzero(reads & (shrinks | ~from_start | ~to_end | (steps != 1)))):
        starts = b.op("Where", from_start, np.where(steps > 0, 0, END), begin)
        stops = b.op("Where", to_end, np.where(steps > 0, END, -END), end)
        if shrinks.any():
            stops = b.op("Where", shrinks, b.op("Where", b.op("Equal", starts, -1), END, starts + 1), stops)
        x = b.op("Slice", x, b.gather(starts, cut, 0), b.gather(stops, cut, 0), axes[cut], steps[cut])
    return b.unsqueeze(b.squeeze(x, *axes[reads & shrinks].tolist()), *places[is_new].tolist())


@translates("Gather")
def gather(layer: Layer, b: Emitter) -> Tensor:
    x, indices, (axis,) = layer.inputs[0], b.int64(layer.inputs[1]), layer.axes(2)
    if not (batch := layer["batch_dims"]):
        return b.op("Gather", x, indices, axis=axis)
    if batch % indices.rank != axis and batch != axis:
        raise CannotRewrite("it has axes between `batch_dims` and `axis`")
    return b.op("GatherND", x, b.unsqueeze(indices, -1), batch_dims=axis)


@translates("GatherND")
def gather_nd(layer: Layer, b: Emitter) -> Tensor:
    x, indices = layer.inputs
    found = b.op("GatherND", x, b.int64(indices), batch_dims=layer["batch_dims"])
    if layer.version < 8 and layer["batch_dims"] > 1:
        return b.reshape(found, [-1, *map(found.size, range(layer["batch_dims"], found.rank))])
    return found


@translates("GatherElements")
def gather_elements(layer: Layer, b: Emitter) -> Tensor:
    return b.op("GatherElements", layer.inputs[0], b.int64(layer.inputs[1]), axis=layer["axis"])


@translates("ScatterNDUpdate", "ScatterElementsUpdate")
def scatter(layer: Layer, b: Emitter) -> Tensor:
    layer.require(use_init_val=True)
    x, indices, updates = layer.inputs[:3]
    reduction = choose(layer, "reduction", {"none": None, "sum": "add", "prod": "mul"})
    axis = layer.axes(3)[0] if layer.input(3) else None
    return b.op(
        layer.type.removesuffix("Update"), x, b.int64(indices), updates, axis=axis, reduction=reduction
    )


@translates("ScatterUpdate")
def scatter_update(layer: Layer, b: Emitter) -> Tensor:
    (x, indices, updates), (axis,) = layer.inputs[:3], layer.axes(3)
    order = [axis, *range(axis), *range(axis + 1, x.rank)]
    after = axis + indices.rank
    rows = b.transpose(updates, [*range(axis, after), *range(axis), *range(after, updates.rank)])
    scattered = b.op("ScatterND", b.transpose(x, order), b.unsqueeze(b.int64(indices), -1), rows)
    return b.transpose(scattered, np.argsort(order))


@translates("Roll")
def roll(layer: Layer, b: Emitter) -> Tensor:
    x, axes = layer.inputs[0], layer.axes(2)
    for axis, shift in zip(axes, np.broadcast_to(layer.integers(1, "shift"), len(axes)), strict=True):
        if shift := int(shift % x.size(axis) if x.fixed(axis) else shift):
            x = b.concat([b.slice(x, axis, -shift, END), b.slice(x, axis, 0, -shift)], axis)
    return x


@translates("Reverse")
def reverse(layer: Layer, b: Emitter) -> Tensor:
    x, given = layer.inputs[0], layer.integers(1, "axes")
    for axis in np.flatnonzero(given).tolist() if layer["mode"] == "mask" else given:
        x = b.slice(x, axis, -1, -END, -1)
    return x


@translates("ReverseSequence")
def reverse_sequence(layer: Layer, b: Emitter) -> Tensor:
    x, lengths = layer.inputs
    first = [layer["batch_axis"] % x.rank, layer["seq_axis"] % x.rank]
    order = [*first, *(axis for axis in range(x.rank) if axis not in first)]
    result = b.op("ReverseSequence", b.transpose(x, order), b.int64(lengths), batch_axis=0, time_axis=1)
    return b.transpose(result, np.argsort(order))


@translates("Range")
def range_(layer: Layer, b: Emitter) -> Tensor:
    dtype = np.float32 if layer.node.get_output_element_type(0).is_real() else np.int64
    return b.op("Range", *(b.cast(b.reshape(x, []) if x.rank else x, dtype) for x in layer.inputs))


@translates("OneHot")
def one_hot(layer: Layer, b: Emitter) -> Tensor:
    indices, on, off = b.int64(layer.inputs[0]), *layer.inputs[2:]
    axis = layer["axis"] % (indices.rank + 1)
    classes = np.arange(layer.integers(1, "depth")[0]).reshape(-1, *[1] * (indices.rank - axis))
    return b.op("Where", b.op("Equal", b.unsqueeze(indices, axis), classes), on, off)


@translates("NonZero")
def non_zero(layer: Layer, b: Emitter) -> Tensor:
    return b.op("NonZero", layer.inputs[0])


@translates("TopK")
def top_k(layer: Layer, b: Emitter) -> list[Tensor]:
    """For one value it is an ArgMax, which is how an IR writes that."""
    x, count, axis, is_max = layer.inputs[0], b.vector(layer.inputs[1]), layer["axis"], layer["mode"] == "max"
    if count.scalar == 1:
        name = "Max" if is_max else "Min"
        return [b.op(f"Reduce{name}", x, axes=[axis]), b.op(f"Arg{name}", x, axis=axis)]
    count = b.op("Min", count, b.dims(x, axis))
    values, indices = b.multi("TopK", 2, x, count, axis=axis, largest=int(is_max))
    if layer["sort"] == "index":
        indices, order = b.multi("TopK", 2, indices, count, axis=axis, largest=0)
        values = b.op("GatherElements", values, order, axis=axis)
    return [values, indices]
