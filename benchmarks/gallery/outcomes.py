"""What comes of one network for one target: through the real `doit`, or through the vendor's converter alone.

A file that can be run is then judged on an input that no build has seen.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.gallery.catalog import TARGETS
from modelbuild.api.errors import BuildError
from modelbuild.api.model import Tensors
from modelbuild.check.artifact import runner
from modelbuild.check.models import open_model
from modelbuild.cli import scaffold
from modelbuild.engine.toolchains.serve import Server
from modelbuild.graph.model import OnnxModel

BUILT, REFUSED, WRONG = "built", "refused", "wrong"
LEAST_SNR = 30
"""In dB. Rounding to FP16 leaves more, and a fault far less."""


def build(model: Path, target: str) -> dict[str, Any]:
    """The project is the folder `target` beside the model."""
    name, project, (kind, options) = model.stem, model.with_name(target), TARGETS[target]
    if not project.exists():
        scaffold.create(project)
    recipe = {"source": {"onnx": str(model)}, "targets": {kind: options}}
    (project / "recipes" / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    done = subprocess.run(
        [Path(sys.executable).with_name("doit"), "build", "-n", "1", name],
        cwd=project,
        env={"MODELBUILD_CACHE": str(model.with_name("cache")), **os.environ},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        return {"outcome": REFUSED, "message": done.stdout[-1500:]}
    folder = project / "artifacts" / name
    entry = json.loads((folder / "manifest.json").read_bytes())["targets"][kind]
    if entry["verified"] not in ("executed", "emulated"):
        return {"outcome": BUILT}
    inputs, expected = _case(model)
    try:
        return _judged(runner(open_model(folder / entry["files"][0]), expected)(inputs), expected)
    except BuildError as error:
        return {"outcome": WRONG, "message": str(error)}


def stock(model: Path, target: str) -> dict[str, Any]:
    """A script in stock/ converts with the tool's defaults, and runs the result if it can."""
    inputs, expected = _case(model)
    script = Path(__file__).with_name("stock") / f"with_{target}"
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            actual = Server(target, str(script), {"model": model, "outputs": list(expected)})(inputs)
    except BuildError as error:
        return {"outcome": REFUSED, "message": str(error)[:300]}
    return _judged(actual, expected) if actual else {"outcome": BUILT}


def _case(path: Path) -> tuple[Tensors, Tensors]:
    model, random = OnnxModel(path), np.random.default_rng(7)
    inputs = {port.name: random.standard_normal(port.shape, np.float32) for port in model.inputs}
    return inputs, model.run(inputs)


def _judged(actual: Tensors, expected: Tensors) -> dict[str, Any]:
    def snr(name: str) -> float:
        if actual[name].size != expected[name].size or not np.isfinite(actual[name]).all():
            return 0
        noise = np.linalg.norm(actual[name].ravel() - expected[name].ravel()) / np.linalg.norm(expected[name])
        return round(-20 * float(np.log10(max(noise, 1e-8))))

    worst = min(map(snr, expected))
    return {"outcome": BUILT if worst >= LEAST_SNR else WRONG, "snr_db": worst}
