"""Blobs in the emulator, with hardware stages on and off: right with the rewrites, and not without."""

import onnx
import pytest

from benchmarks.sweep.cases import FAMILIES, case_of, draw
from benchmarks.sweep.findings import FAULTS, sweep
from modelbuild.graph.lower import lower
from modelbuild.targets.myriad.legalize import OPSET
from modelbuild.targets.myriad.rewrites import LACKS, REWRITES

pytestmark = pytest.mark.slow

NEEDS = {
    "average_same_excluded": "average_pool",
    "poolformer_block": "average_pool",
    "average_padded_after": "average_pool",
    "factors_of_lower_rank": "full_rank",
    "zeros_before_max_pool": "separate_pad",
    "zeros_before_average_pool": "separate_pad",
    "resize_to_a_fraction": "resize",
    "nearest_to_a_fraction": "resize",
    "epsilon_inside_the_root": "normalization",
    "instance_norm_epsilon": "normalization",
    "norm_with_a_floor": "unit_length",
    "lrn_with_a_fraction": "local_response",
    "roi_align_by_default": "sampling_ratio",
    "relu_after_output_padding": "transposed_as_conv",
    "transposed_in_groups": "transposed_as_conv",
    "transposed_with_dilations": "transposed_as_conv",
    "sixteen_taps_with_a_bias": "halved_kernel",
    "first_layer_with_small_weights": "small_weights",
}


def faults(findings):
    return [str(finding) for finding in findings if finding.verdict != "right"]


@pytest.mark.parametrize("name", NEEDS)
def test_without_its_rewrite_the_emulator_fails_the_blob_or_declines(name, cases, parse):
    (text,) = (case.text for case in cases if case.name == name)
    others = [each for each in REWRITES if each.name != NEEDS[name]]

    def without(model):
        return lower(model, lacks=LACKS, opset=OPSET, static=True, rewrites=others)

    findings = sweep([case_of(name, parse(text))], without)
    assert {finding.verdict for finding in findings} & {"wrong", "not judged"}


def test_with_the_rewrites_each_is_right(cases, parse):
    chosen = [case_of(case.name, parse(case.text)) for case in cases if case.name in NEEDS]
    assert len(chosen) == len(NEEDS) and faults(sweep(chosen)) == []


def test_the_known_miscompilations_are_right(shared):
    files = sorted((shared / "cases/compiler").glob("*.onnxtxt"))
    graphs = {
        file.stem: onnx.parser.parse_model(file.read_text()) for file in files if file.stem != "mem_big"
    }
    assert len(graphs) > 10 and faults(sweep([case_of(*each) for each in graphs.items()])) == []


def test_seeded_graphs_and_their_twins_are_right():
    cases = [case for family in FAMILIES for case in draw(family, range(3))]
    assert sum(bool(case.twin) for case in cases) > 20
    findings = sweep(cases)
    assert [str(finding) for finding in findings if finding.verdict in FAULTS] == []
    assert len(faults(findings)) < len(findings) / 20


def test_twins_show_a_fault_with_no_emulator(parse):
    pool = """g (float[1,8,12,12] x) => (float[1,8,12,12] y)
        { y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=%d>(x) }"""
    one, other = (case_of("pool", parse(pool % counts)) for counts in (0, 1))
    other.twin = one
    assert "same blob as its twin" in [finding.verdict for finding in sweep([one, other], None)]
    assert faults(sweep([one, other])) == []
