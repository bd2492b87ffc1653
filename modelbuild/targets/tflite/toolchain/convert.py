"""ONNX to a float32 .tflite file, with onnx2tf's direct writer.

Its `convert` is passed over: that renames tensors, overwrites its input and transposes the inputs.
"""

from typing import Any

import onnx
from onnx2tf.tflite_builder import ir, lower_from_onnx2tf, model_writer, preprocess, schema_loader
from onnx2tf.tflite_builder.op_builders import pad_utils, shape
from onnx2tf.tflite_builder.passes import probable_nhwc_axis_sanitizer

# For the sake of an empty batch, each Pad of a dynamic one would become eleven operators and four copies.
pad_utils.prepare_zero_safe_batch_pad = shape.prepare_zero_safe_batch_pad = lambda **_: None

# This pass takes any tensor up to 8 wide for NHWC, and so joins 7x7 feature maps on the wrong axis.
# Three modules have imported it by name.
probable_nhwc_axis_sanitizer.sanitize_probable_nhwc_axis_sensitive_ops.__code__ = (lambda _: {}).__code__


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Nodes of the type `opaque` become custom operators, which no optimization sees through."""
    preprocess.register_default_preprocess_rules()
    model, _ = preprocess.run_preprocess_pipeline(onnx_graph=onnx.load(request["model"]))
    try:
        lowered = lower_from_onnx2tf.lower_onnx_to_ir(
            model,
            "model",
            allow_custom_ops=True,
            custom_op_allowlist=[request["opaque"]],
        )
    except NotImplementedError as error:
        cause: Any = error.__cause__
        if not hasattr(cause, "node_op"):
            raise
        return {"refused": cause.to_dict()}
    lowered = ir.clone_model_ir_with_float32(lowered)
    ir.prune_identity_cast_operators(lowered, preserve_model_outputs=True)
    ir.optimize_redundant_transpose_operators(lowered, preserve_model_outputs=True)
    model_writer.write_model_file(
        schema_tflite=schema_loader.load_schema_module("schema"),
        model_ir=lowered,
        output_tflite_path=request["output"],
    )
    return {}
