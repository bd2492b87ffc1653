"""Every graph, legalised, through the real 2021.4 tools. Today's OpenVINO runs what they write."""

from pathlib import Path

import pytest

from modelbuild.api.step import Job
from modelbuild.check.verify import compare, seeded
from modelbuild.engine.toolchains.catalog import Toolchain
from modelbuild.engine.toolchains.invoke import invoke
from modelbuild.graph import files
from modelbuild.targets.myriad import ir10
from modelbuild.targets.myriad.emulator import reader
from modelbuild.targets.myriad.legalize import legalize
from modelbuild.targets.myriad.network import TOOLCHAIN, prepare
from modelbuild.targets.openvino.model import IrModel

# One worker converts them all, once.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("legalize-tools")]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    return Job({}, {}, folder, folder)


@pytest.fixture(scope="module")
def networks(cases, parse, job):
    for case in cases:
        files.save(legalize(parse(case.text, case.opset)).model, job.out / case.name)
    return {case.name: prepare(job.out / case.name, job.out / case.name / "ready", {}) for case in cases}


def each(job, script, requests):
    request = {"scripts": Toolchain(TOOLCHAIN).folder, "script": script, "scratch": job.scratch}
    reply = invoke(
        TOOLCHAIN, str(Path(__file__).with_name("each")), request | {"requests": [*requests.values()]}, job
    )
    return dict(zip(requests, reply["errors"], strict=True))


@pytest.fixture(scope="module")
def compiled(networks, job):
    settings = {"shaves": 4, "cmx_slices": 4, "hardware_acceleration": True}
    builds = [
        network.request(network.dtypes("float16"), "float16") | settings | {"blob": job.out / f"{name}.blob"}
        for name, network in networks.items()
    ]
    return dict(
        zip(networks, invoke(TOOLCHAIN, "compile", {"builds": builds}, job, 300)["errors"], strict=True)
    )


@pytest.fixture(scope="module")
def serialized(networks, job):
    requests = {
        name: {"model": network.path, "xml": job.out / f"{name}.xml", "bin": job.out / f"{name}.bin"}
        for name, network in networks.items()
    }
    return each(job, "serialize", requests)


@pytest.fixture(scope="module")
def optimized(networks, job):
    settings = {"precision": "FP16", "keep_input_types": False}
    requests = {
        name: {"model": network.path, "stem": job.out / f"{name}_mo"} | settings
        for name, network in networks.items()
    }
    return each(job, "optimize", requests)


def check(xml, network, source, tolerance):
    ir10.restore_interface(xml, network)
    compare.check(IrModel(xml).run, seeded.of_model(source)[:2], tolerance, "the IR")


def test_it_compiles_and_the_compilers_network_is_right(case, parse, networks, compiled, serialized, job):
    assert (compiled[case.name], serialized[case.name]) == (None, None)
    check(job.out / f"{case.name}.xml", networks[case.name], parse(case.text, case.opset), compare.FP32)


@pytest.mark.exhaustive
def test_model_optimizer_converts_it_rightly(case, parse, networks, optimized, job):
    assert optimized[case.name] is None
    check(job.out / f"{case.name}_mo.xml", networks[case.name], parse(case.text, case.opset), compare.FP16)


@pytest.mark.parametrize(
    ("name", "stages"),
    {
        "hardswish14": 1,
        "gelu20": 1,
        "norm_with_epsilon_outside": 3,
        "ln2_neg": 9,
        "ln4_hw": 9,
        "norm_by_reciprocal": 9,
        "ln4_c": 11,
        "torch_normalize": 1,
        "average_same_excluded": 4,
        "linear_many_rows": 3,
        "depthwise_multiplier": 4,
    }.items(),
)
def test_the_rewritten_form_takes_few_stages(name, stages, compiled, job):
    assert reader.read((job.out / f"{name}.blob").read_bytes()).stage_count <= stages
