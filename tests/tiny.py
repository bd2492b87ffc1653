"""Small models and recipes for the tests of the build itself."""

import numpy as np
import onnxruntime


def model(factor=2.0, name="y"):
    return f"""
        <ir_version: 7, opset_import: ["" : 13]>
        net (float[1,3,4,6] image) => (float[1,3,4,6] {name}) <float factor = {{{factor}}}> {{
            same = Identity(image)
            {name} = Mul(same, factor)
        }}"""


RECIPE = """\
source:
  onnx: net.onnx
surgery: [simplify]
preprocess:
  image:
    feed: {color: BGR, dtype: uint8}
    model: {color: RGB}
    mean: [1, 2, 3]
targets:
  onnx: {}
"""

PLAIN = "source: {onnx: net.onnx}\ntargets: {onnx: }\n"

# A `python` source is project code, as a torch factory is, and starts in a tenth of the time.
MAKER = f'''\
import onnx.parser


def model(factor):
    return onnx.parser.parse_model("""{model("@")}""".replace("@", str(float(factor))))
'''


def add(project, name="net", recipe=RECIPE):
    project.onnx("recipes/net.onnx", model())
    project.write(f"recipes/{name}.yaml", recipe)
    return project


def add_code(project, body, name="net", args="{}"):
    """A recipe whose source is the function `make` in `body`, which can call `model(factor)`."""
    project.write("maker.py", MAKER)
    project.write(f"recipes/code/{name}.py", f"from maker import model\n{body}")
    source = f"source:\n  python: {{function: code/{name}.py:make, args: {args}}}\n"
    project.write(f"recipes/{name}.yaml", source + "targets: {onnx: }\n")
    return project


def factor(project, name="net"):
    """What the built model, which has no preprocessing, multiplies by."""
    session = onnxruntime.InferenceSession(project.artifact(name, f"{name}.onnx"))
    return float(session.run(None, {"image": np.ones((1, 3, 4, 6), np.float32)})[0].mean())
