"""A frozen graph, a SavedModel or a Keras file to ONNX."""

from typing import Any

import conversion
import keras_files
import networks
from google.protobuf.message import DecodeError


def main(request: dict[str, Any]) -> dict[str, Any]:
    """The reply is empty, or says what to mend: `unreadable`, `refused`, `unknown` or `shapeless`."""
    try:
        network = networks.load(request["model"])
    except DecodeError:
        return {"unreadable": True}
    except keras_files.Refused as error:
        return {"refused": str(error)}
    choices = network.choices()
    if not choices["outputs"]:
        return {"unreadable": True}
    for option in ("inputs", "outputs"):
        for name in request[option]:
            if network.spelt(name) not in choices[option]:
                return {"unknown": name, "option": option, "choices": choices[option]}
    outputs = list(map(network.spelt, request["outputs"])) or network.default_outputs()
    inputs = list(map(network.spelt, request["inputs"])) or network.default_inputs(outputs)
    shapes = {network.spelt(name): shape for name, shape in request["shapes"].items()}
    for name in shapes:
        if name not in inputs:
            return {"unknown": name, "option": "shapes", "choices": inputs}
    for name in inputs:
        if name not in shapes and network.shape(name).rank is None:
            return {"shapeless": name}

    graph_def, tensors = network.frozen(inputs, outputs)
    conversion.to_onnx(
        request["output"],
        graph_def,
        input_names=[tensors[name] for name in inputs],
        output_names=[tensors[name] for name in outputs],
        tensors_to_rename={tensor: name for name, tensor in tensors.items() if name != tensor},
        shape_override={tensors[name]: shape for name, shape in shapes.items()},
    )
    return {}
