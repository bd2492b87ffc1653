"""Keras files of both generations, saved by the toolchain's own Keras."""

import subprocess

import numpy as np
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.engine.toolchains import install
from modelbuild.engine.toolchains.catalog import Toolchain

pytestmark = pytest.mark.slow

SAVE = """
import keras, numpy as np, tensorflow as tf, tf_keras

def save(model, name, **inputs):
    model.save(name)
    values = list(inputs.values())
    np.savez(name, expected=model(values if len(values) > 1 else values[0]), **inputs)

image = np.random.RandomState(0).rand(2, 8, 8, 3).astype("f")
layers = keras.layers
body = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Dropout(0.5), layers.Flatten()]
model = keras.Sequential([keras.Input((8, 8, 3), name="image"), *body, layers.Dense(2, name="scores")])
save(model, "new.keras", image=image)
model.save_weights("only.weights.h5")
keras.Sequential([keras.Input((2,)), layers.Lambda(lambda x: x + 1)]).save("lambda.h5")

# Keras 3 can read neither this depthwise layer nor an operator that stands for one.
x, gain = tf_keras.Input((8, 8, 3), name="image"), tf_keras.Input((1, 1, 3), name="gain")
y = tf.nn.relu(tf_keras.layers.DepthwiseConv2D(3, name="conv1/conv")(x)) * gain
model = tf_keras.Model([x, gain], tf_keras.layers.GlobalMaxPooling2D(name="scores")(y))
save(model, "old.h5", image=image, gain=image[:, :1, :1])
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, toolchain = tmp_path_factory.mktemp("keras"), Toolchain("tensorflow")
    install.ensure(toolchain, print)
    subprocess.run([toolchain.python, "-c", SAVE], cwd=folder, env=toolchain.environment(), check=True)
    return folder


@pytest.mark.parametrize("name", ["new.keras", "old.h5"])
def test_the_graph_gives_what_keras_gave_before_saving(project, source, saved, name):
    project.write(f"recipes/{name}", (saved / name).read_bytes())
    arrays = dict(np.load(saved / f"{name}.npz"))
    expected = arrays.pop("expected")
    made = source(f"source: {{tensorflow: {{graph: {name}}}}}")
    np.testing.assert_allclose(made(**arrays)["scores"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "words"), [("only.weights.h5", "holds weights and no network"), ("lambda.h5", "Lambda layer")]
)
def test_a_file_that_needs_code_says_so(project, source, saved, name, words):
    project.write(f"recipes/{name}", (saved / name).read_bytes())
    with pytest.raises(BuildError, match=words):
        source(f"source: {{tensorflow: {name}}}")
