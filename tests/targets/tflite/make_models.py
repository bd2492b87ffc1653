"""Run by the TensorFlow toolchain's Python: writes the models of test_sources.py into the current folder."""

from pathlib import Path

import numpy as np
import tensorflow as tf

random = np.random.default_rng(0)
placeholder = tf.compat.v1.placeholder


def weights(*shape):
    return random.normal(0, 0.3, shape).astype("float32")


def frozen(build):
    with tf.Graph().as_default() as graph:
        build()
    Path(f"{build.__name__}.pb").write_bytes(graph.as_graph_def().SerializeToString())


@frozen
def fake_quant():
    q = tf.quantization
    x = q.fake_quant_with_min_max_args(placeholder("float32", [1, 8, 8, 3], "in"), -2, 2.5, num_bits=6)
    low, high = [-0.5, -1, -0.7, 0], [0.5, 1, 0.7, 0]
    kernel = q.fake_quant_with_min_max_vars_per_channel(weights(3, 3, 3, 4), low, high, narrow_range=True)
    y = q.fake_quant_with_min_max_vars(tf.nn.conv2d(x, kernel, 1, "SAME"), 0.5, 3.0)
    tf.identity(tf.nn.gelu(y), "out")


@frozen
def shapeless():
    tf.math.lgamma(tf.nn.relu(placeholder("float32", None, "x"), "hidden"), "gamma")


module = tf.Module()
module.kernel = tf.Variable(weights(3, 3, 3, 4))


@tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 3], name="image"), tf.TensorSpec([4], name="bias")])
def serve(image, bias):
    y = tf.nn.conv2d(image, module.kernel, 1, "SAME")
    return {"sum": y + bias, "difference": y - bias}


tf.saved_model.save(module, "saved", signatures=serve)

matrix = weights(64, 64)
dense = tf.function(lambda x: x @ matrix).get_concrete_function(tf.TensorSpec([1, 64]))
converter = tf.lite.TFLiteConverter.from_concrete_functions([dense], module)
converter.optimizations = [tf.lite.Optimize.DEFAULT]
Path("int8_weights.tflite").write_bytes(converter.convert())
