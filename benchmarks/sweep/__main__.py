"""Looks for graphs that the Myriad compiler gets wrong, in spite of the rewrites.

    python -m benchmarks.sweep [--seeds 0 100] [--family average_pool ...] [--raw] [--show]

Each seeded graph is legalised, and compiled with hardware stages on and off. Two checks follow.
1. The emulator runs the blob, with float32 between stages, against onnxruntime on the original graph.
2. The graph has a twin, which differs in one choice. If their results differ, so must their blobs.
   This one does not depend on our reading of the firmware.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter

import onnx

from benchmarks.sweep.cases import FAMILIES, draw
from benchmarks.sweep.findings import FAULTS, sweep
from modelbuild.graph import interface
from modelbuild.targets.myriad.legalize import legalize


def describe(model: onnx.ModelProto) -> str:
    constants = {
        tensor.name: str(value.tolist()) if value.size <= 10 and value.ndim < 2 else f"W{list(value.shape)}"
        for tensor in model.graph.initializer
        for value in [onnx.numpy_helper.to_array(tensor)]
    }
    nodes = (
        f"{node.output[0]}={node.op_type}({','.join(constants.get(name, name) for name in node.input)})"
        + "".join(f" {each.name}={onnx.helper.get_attribute_value(each)}" for each in node.attribute)
        for node in model.graph.node
    )
    return "; ".join([*map(str, interface.inputs(model)), *nodes])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 100), metavar=("FIRST", "STOP"))
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--raw", action="store_true", help="compile with no rewrites")
    parser.add_argument("--show", action="store_true", help="print each graph that is not right")
    options, total = parser.parse_args(), Counter[str]()
    for family in options.family:
        findings = sweep(list(draw(family, range(*options.seeds))), None if options.raw else legalize)
        counts = Counter(finding.verdict for finding in findings)
        total += counts
        print(f"{family}: {dict(counts)}", flush=True)
        shown = {each.case.name: each for each in findings if options.show and each.verdict != "right"}
        for finding in shown.values():
            print(f"  {finding}\n    {describe(finding.case.model)}", flush=True)
    print(f"all: {dict(total)}")
    return any(total[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
