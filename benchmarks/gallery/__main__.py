"""Builds the gallery, with and without legalisation, and writes the table in docs/gallery.md.

    python benchmarks/gallery [GLOB]... [--project FOLDER]

It needs timm and torchvision. A second run goes on where the first stopped: delete the project to start anew.
"""

import argparse
import fnmatch
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import measure
import table
import yaml
from catalog import EXPORTERS, NETWORKS, Network

HERE = Path(__file__).parent
STOCK_SECONDS = 60
TORCHSCRIPT_OPSET = 14
"""The stock tools' best chance: the first opset in which torch writes attention, and has no LayerNorm."""


def recipes(network: Network) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each exporter, modelbuild's recipe, then the stock tools', whose export is by then stored."""
    shape = list(network.shape)
    arguments = {"library": network.library, "name": network.name, "shape": shape}
    for exporter in EXPORTERS:
        opset = {"opset": TORCHSCRIPT_OPSET} if exporter == "torchscript" else {}
        model = {
            "source": {"torch": {"factory": "networks.py:build", "args": arguments}},
            "export": {"exporter": exporter, **opset, "inputs": {"image": {"shape": list(shape)}}},
        }
        name = f"{network.name}-{exporter}"
        yield name, model | {"targets": {"myriad": {}}}
        stock = {
            "surgery": ["simplify"],
            "targets": {"myriad": {"legalize": False, "timeout": STOCK_SECONDS}},
        }
        yield f"{name}-stock", model | stock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"], metavar="GLOB", help="recipes, such as 'swin*'")
    parser.add_argument("--project", type=Path, default=HERE / "work", help="where to build")
    options = parser.parse_args()
    project, records = options.project, options.project / "results"
    if not project.exists():
        subprocess.run([measure.PROGRAMS / "modelbuild", "init", project], check=True)
    records.mkdir(exist_ok=True)
    for file in ("networks.py", "own_networks.py"):
        (project / "recipes" / file).write_bytes((HERE / file).read_bytes())
    for name, recipe in (pair for network in NETWORKS for pair in recipes(network)):
        record = records / f"{name}.json"
        if not record.exists() and any(fnmatch.fnmatch(name, glob) for glob in options.globs):
            (project / "recipes" / f"{name}.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
            record.write_text(json.dumps(measure.build(project, name)))
            print(name, record.read_text(), flush=True)
    table.write({record.stem: json.loads(record.read_text()) for record in records.iterdir()})


if __name__ == "__main__":
    main()
