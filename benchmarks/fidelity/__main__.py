"""The figures in docs/checking.md: inject seeded faults, and count those that verification catches.

    python -m benchmarks.fidelity [MODEL]... [--yolo best.pt] [--ultraface version-RFB-320.onnx]

It needs timm, torchvision and Ultralytics. benchmarks/yolo/shapes.py trains best.pt. The status is 1 if, with
samples, under 99% of the faults that change a prediction are caught.
"""

import argparse
import copy
import functools
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.fidelity import faults, models
from benchmarks.fidelity.subjects import GIVEN, Subject
from modelbuild.check.verify import compare, samples
from modelbuild.edit.preprocess.reference import seeded_samples
from modelbuild.graph.run import Session

OF_A_KIND = 12
CHECKS = [(inputs, precision) for inputs in ("samples", "seeded") for precision in ("fp32", "fp16")]


def injected(subject: Subject) -> Iterator[tuple[str, onnx.ModelProto]]:
    random = np.random.default_rng(0)
    for kind in faults.KINDS:
        possible = list(kind(subject, random))
        for index in random.permutation(len(possible))[:OF_A_KIND]:
            place, edit = possible[index]
            edit((model := copy.deepcopy(subject.model)).graph)
            yield f"{kind.__name__} {place}", model


def in_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """With its weights rounded to FP16, which is no fault."""
    for tensor in (model := copy.deepcopy(model)).graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            rounded = onnx.numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
    return model


def refusals(
    subject: Subject, run: samples.Runner, cases: dict[str, list[samples.Sample]]
) -> list[tuple[str, str]]:
    """The checks that refuse `run`."""
    known = {
        id(case.inputs): functools.cache(functools.partial(run, case.inputs))
        for each in cases.values()
        for case in each
    }
    refused = []
    for inputs, precision in CHECKS:
        try:
            compare.verify(
                lambda x: known[id(x)](), cases[inputs], "it", precision=precision, model=subject.model
            )
        except compare.Mismatch:
            refused.append((inputs, precision))
    return refused


def tally(name: str, subject: Subject) -> Counter[object]:
    seeded = seeded_samples(Session(subject.model), [subject.port], {}, {subject.port.name: (0, 255)})
    cases, counts = {"samples": subject.samples[:GIVEN], "seeded": seeded}, Counter[object]()
    alarms = refusals(subject, Session(subject.model, optimized=True), cases)
    alarms += [
        check for check in refusals(subject, Session(in_half(subject.model)), cases) if "fp16" in check
    ]
    for check in alarms:
        counts["false alarms"] += 1
        print(f"{name}: a right model is refused by {check}", file=sys.stderr)
    for fault, model in injected(subject):
        run = Session(model)
        counts["faults"] += 1
        if any(subject.differs(run(case.inputs), case.outputs) for case in subject.samples[GIVEN:]):
            counts.update(["harmful", *(refused := refusals(subject, run, cases))])
            if missed := [check for check in CHECKS if check not in refused]:
                print(f"{name}: {fault} is missed by {missed}", file=sys.stderr)
    return counts


def row(name: str, counts: Counter[object]) -> str:
    return f"| {name} | {' | '.join(str(counts[key]) for key in ('faults', 'harmful', *CHECKS))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="only the models whose names begin so")
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--ultraface", type=Path)
    arguments, total = parser.parse_args(), Counter[object]()
    print(f"| Model | Faults | Change a prediction | {' | '.join(map(', '.join, CHECKS))} |\n{'|---' * 7}|")
    with tempfile.TemporaryDirectory() as folder:
        for name, make in models.subjects(Path(folder), arguments.yolo, arguments.ultraface).items():
            if name.startswith(tuple(arguments.names) or ""):
                total += (counts := tally(name, make()))
                print(row(name, counts), flush=True)
    print(f"{row('All', total)}\nFalse alarms: {total['false alarms']}")
    sys.exit(total["samples", "fp16"] < 0.99 * total["harmful"])


if __name__ == "__main__":
    main()
