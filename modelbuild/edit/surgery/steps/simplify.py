"""The step `simplify`."""

from __future__ import annotations

from pydantic import ByteSize

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.lazy import onnx
from modelbuild.api.options import Many, Options
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.graph import simplify


class Simplify(Options, Operation):
    """Folds constants, fuses nodes and drops those that do nothing, with onnxsim."""

    skip: Many[str] = []
    """Passes to leave out, by their names in onnx-optimizer, such as `fuse_bn_into_conv`."""
    passes: Many[str] = []
    """Passes to run beside the default ones, such as `replace_einsum_with_matmul` or `fuse_layer_norm`."""
    max_growth: ByteSize = ByteSize(simplify.MAX_GROWTH)
    """By how much folding may grow the file: bytes, or a size such as `4MB`."""

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        known = simplify.pass_names()
        for field, names in (("skip", self.skip), ("passes", self.passes)):
            for index, name in enumerate(names):
                if name not in known:
                    raise BuildError(f'there is no pass "{name}". {closest(name, known)}', (field, index))
        return Edit(simplify.simplify(model, self.skip, self.max_growth, self.passes))
