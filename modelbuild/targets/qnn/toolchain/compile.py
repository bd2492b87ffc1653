"""Writes the context binary, and beside it the ONNX file that loads it."""

import os
from pathlib import Path

from provider import session


def main(request: dict) -> dict:
    entries = {
        "ep.context_enable": "1",
        "ep.context_embed_mode": "0",
        "ep.context_file_path": request["output"],
    }
    # The graph is named by a hash of the model's path, so that must not hold the folder.
    os.chdir(Path(request["model"]).parent)
    session(Path(request["model"]).name, request["soc"], entries)
    return {}
