"""What TensorFlow itself makes of some inputs."""

from typing import Any

import networks
import numpy as np


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Each of `samples` is an .npz file of the `inputs`, in order. It is replaced by one of the `outputs`."""
    feeds = [dict(zip(request["inputs"], np.load(path).values(), strict=True)) for path in request["samples"]]
    results = networks.load(request["model"]).run(feeds, request["outputs"])
    for path, values in zip(request["samples"], results, strict=True):
        np.savez(path, *values)
    return {}
