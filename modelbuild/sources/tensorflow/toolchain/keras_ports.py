"""The inputs and outputs of a Keras file."""

from typing import Any

import keras_files
import networks


def main(request: dict[str, Any]) -> dict[str, Any]:
    try:
        network = networks.KerasModel(request["model"])
    except keras_files.Refused as error:
        return {"refused": str(error)}
    ports = {
        side: [
            [name, x.dtype.name, None if x.shape.rank is None else list(x.shape)] for name, x in found.items()
        ]
        for side, found in (("inputs", network.inputs), ("outputs", network.outputs))
    }
    return ports | {"parameters": int(network.loaded.count_params())}
