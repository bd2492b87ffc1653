"""The sweep's graphs through another target, with its rewrites and its own check.

    python -m benchmarks.sweep.targets TARGET [--seeds 0 40] [--family average_pool ...] [--options JSON]

A graph that fails needs a rewrite. The build would have refused it, so none is a wrong artifact.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence

import onnx

from benchmarks.sweep.__main__ import describe
from benchmarks.sweep.cases import FAMILIES, Case, build, case_of
from modelbuild.api.step import Step
from modelbuild.api.target import Upstream
from modelbuild.check.reduce import trial
from modelbuild.check.verify import half_weights, seeded
from modelbuild.engine import plugins
from modelbuild.recipe import targets

AT_ONCE = 8
"""Graphs in one model. Starting a toolchain takes longer than converting one."""


def failures(steps: Sequence[Step], cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    model = onnx.helper.make_model(onnx.GraphProto(name="g"), ir_version=7, opset_imports=[])
    model.opset_import.extend(cases[0].model.opset_import)
    for index, case in enumerate(cases):
        model.graph.MergeFrom(onnx.compose.add_prefix_graph(case.model.graph, f"g{index}_"))
    if failure := trial.first_failure(steps, model, seeded.of_model(model)):
        if len(cases) == 1:
            yield cases[0], failure.message
        else:
            yield from failures(steps, cases[: len(cases) // 2])
            yield from failures(steps, cases[len(cases) // 2 :])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 40), metavar=("FIRST", "STOP"))
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--options", type=json.loads, default={}, help="the target's, as in a recipe")
    options, failed = parser.parse_args(), 0
    # A second try with the first layers in FP32 would hide a fault in them.
    half_weights.SHARES = ()
    target = plugins.load("targets", options.target)(**options.options)
    steps = targets.plan(
        options.target, target, Upstream("net", trial.MODEL, trial.SAMPLES, {}, None, None)
    ).steps
    for family in options.family:
        drawn = (case_of(f"{family} {seed}", build(family, seed)[0]) for seed in range(*options.seeds))
        cases, before = list(filter(None, drawn)), failed
        for start in range(0, len(cases), AT_ONCE):
            for case, why in failures(steps, cases[start : start + AT_ONCE]):
                failed += 1
                print(f"  {case.name}: {why.splitlines()[0][:200]}\n    {describe(case.model)}", flush=True)
        print(f"{family}: {len(cases) - failed + before} of {len(cases)} build", flush=True)
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
