"""The IRs of today's OpenVINO and of 2021.4."""

from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import openvino as ov
import pytest
from pydantic import ValidationError

from modelbuild.check.verify.compare import Mismatch
from modelbuild.engine.toolchains.invoke import ToolCrash, ToolError
from modelbuild.graph.run import RunError
from modelbuild.targets.myriad import cpu
from modelbuild.targets.openvino.model import IrModel
from modelbuild.targets.openvino.target import OpenvinoTarget

GRAPH = """g (uint8[n,3,8,12] z, float[n,4,6,10] a) => (float[n,1,6,10] right, float[n,2,6,10] left) {
    x = Cast<to=1>(z)  c = Conv(x, w)  s = Sub(c, a)  g = Sigmoid(s)  m = Mul(g, s)
    unused, right, l = Split<axis=1, split=[1,1,2]>(m)  left = Identity(l) }"""
WEIGHTS = {"w": (4, 3, 3, 3)}


def contents(plan):
    return [plan.file("openvino", name).read_bytes() for name in ("model.xml", "model.bin")]


@pytest.mark.parametrize(("release", "version"), [("current", "11"), ("2021.4", "10")])
def test_the_ir_keeps_names_order_and_bytes_as_input_and_is_reproducible(openvino, release, version):
    plan = openvino(GRAPH, {"release": release}, weights=WEIGHTS)
    xml = plan.file("openvino", "model.xml")
    root = ElementTree.parse(xml).getroot()
    assert root.get("version") == version
    assert "f16" in {data.get("element_type") for data in root.iterfind("layers/layer[@type='Const']/data")}

    compiled = ov.compile_model(xml, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert [port.names for port in compiled.inputs] == [{"z"}, {"a"}]
    assert compiled.input(0).element_type == ov.Type.u8
    assert len(compiled.outputs) == 2
    sample = plan.samples[0]
    results = compiled(dict(sample.inputs))
    for index, (name, expected) in enumerate(sample.outputs.items()):
        assert compiled.output(index).names == {name}
        np.testing.assert_allclose(results[index], expected, atol=0.005 * np.abs(expected).max())

    assert contents(openvino(GRAPH, {"release": release}, weights=WEIGHTS)) == contents(plan)


def test_todays_ir_stays_dynamic_and_fp32_is_verified_tightly(openvino):
    plan = openvino(GRAPH, {"precision": "fp32"}, weights=WEIGHTS)
    figures = plan.run("openvino").verification
    assert (figures["samples"], figures["tolerance"]) == (len(plan.samples), 1e-4)
    assert ov.Core().read_model(plan.file("openvino", "model.xml")).input(0).partial_shape[0].is_dynamic


def test_the_old_ir_keeps_in_fp32_the_first_layers_that_fp16_spoils(openvino):
    graph = """g (float[1,36,8,8] x) => (float[1,36,8,8] y) {
        a = Conv(x, w)  b = Conv(x, nearly)  d = Sub(b, a)
        c = Conv<pads=[1,1,1,1]>(d, up)  r = Relu(c)  y = Conv<pads=[1,1,1,1]>(r, down) }"""
    w, change = np.random.default_rng(1).normal(size=(2, 36, 36, 1, 1))
    weights = {"w": w, "nearly": w + change / 500, "up": (64, 36, 3, 3), "down": (36, 64, 3, 3)}
    plan = openvino(graph, {"release": "2021.4"}, weights=weights)
    result = plan.run("openvino")
    assert result.verification["error"] < 1e-2 == result.verification["tolerance"]
    assert result.verification["ran_on"] == cpu.PLUGIN
    assert "12% of the multiply-adds, stay in FP32" in result.warnings[0]
    assert 0.5 < len(contents(plan)[1]) / plan.model.ByteSize() < 0.6
    sample, xml = plan.samples[0], plan.file("openvino", "model.xml")
    actual = ov.compile_model(xml, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(dict(sample.inputs))["y"]
    np.testing.assert_allclose(actual, sample.outputs["y"], atol=0.01 * np.abs(actual).max())


def test_what_model_optimizer_silently_gets_wrong_fails_verification(openvino):
    graph = "g (float[1,4,3,3] x) => (float[1,4,3,3] y) { y = Softmax(x) }"
    with pytest.raises(Mismatch, match='the IR changes the output "y"'):
        openvino(graph, {"release": "2021.4", "legalize": False}, opset=13).run("openvino")


@pytest.mark.slow
def test_an_ir_that_nothing_can_run_is_not_verified_but_a_crash_is_a_failure(openvino, monkeypatch):
    def built_despite(failure):
        monkeypatch.setattr(cpu, "runner", Mock(side_effect=failure))
        return openvino(GRAPH, {"release": "2021.4"}, weights=WEIGHTS).run("openvino")

    monkeypatch.setattr(IrModel, "run", Mock(side_effect=RunError("no such layer")))
    assert built_despite(ToolError("no such layer")).summary.endswith("not verified")
    with pytest.raises(ToolCrash):
        built_despite(ToolCrash("it was killed"))


def test_the_old_release_has_no_int8():
    with pytest.raises(ValidationError, match="has no INT8"):
        OpenvinoTarget.model_validate({"release": "2021.4", "precision": "int8"})
