"""With the real Vela. Nothing here can run what it writes."""

import pytest
import vendors
from ai_edge_litert import schema_py_generated as schema

from modelbuild.api.errors import BuildError
from modelbuild.targets.ethos_u.target import EthosUTarget

slow = pytest.mark.slow


@slow
def test_a_network_goes_wholly_to_the_npu_and_is_held_to_its_sram(project):
    vendors.add_network(project)
    project.write(
        "recipes/net.yaml",
        "extends: _net.yaml\ntargets: {ethos_u: {accelerator: ethos-u65-256, sram: 64KiB}}",
    )
    assert "(indirect)" in project.build().ok().out
    target, file = project.manifest("net")["targets"]["ethos_u"], project.artifact("net", "net.vela.tflite")
    assert (target["verified"], target["files"]) == ("indirect", [file.name])
    assert [target["inputs"][0][key] for key in ("dtype", "shape", "scale")] == ["int8", [1, 16, 16, 3], 1]
    cost = target["cost"]
    assert 0 < cost["sram_bytes"] <= 2**16 and cost["flash_bytes"] > 0 and cost["estimated_ms"] > 0
    assert (cost["cpu_operators"], cost["dram_bytes"]) == ([], 0)
    model = schema.ModelT.InitFromPackedBuf(content := file.read_bytes())
    assert [code.customCode for code in model.operatorCodes] == [b"ethos-u"]
    assert "ethos-u" in project.cli("inspect", file).ok().out
    project.cli("run", file, "recipes/samples/0.npy").fails("Only an Ethos-U can run")

    project.edit("recipes/net.yaml", "64KiB", "1KiB")
    project.build().fails("even when compiled for size", "`sram` is 1 KiB")
    project.edit("recipes/net.yaml", "1KiB", "65537")
    assert "net:ethos_u" in project.build().ok().built
    assert file.read_bytes() == content


@slow
def test_operators_on_the_cpu_are_listed_and_all_of_them_there_is_a_failure(network):
    head = "(float[1,8] x) => (float[1,3] y) <int64[3] picked = {5, 0, 2}> "
    net = network(head + "{ a = MatMul(x, w) y = Gather<axis = 1>(a, picked) }", w=(8, 8))
    assert net.target("ethos_u").result.facts["cost"]["cpu_operators"] == ["y (GATHER)"]
    with pytest.raises(BuildError, match=r"nothing runs on the NPU: Vela leaves y \(GATHER\)"):
        network(head + "{ y = Gather<axis = 1>(x, picked) }").target("ethos_u")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"system_config": "Ethos_U85_SYS_DRAM_Low"}, "not one for ethos-u55-128"),
        ({"memory_mode": "Dedicated_Sram"}, "keeps tensors in DRAM"),
    ],
)
def test_a_system_that_cannot_exist_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        EthosUTarget(**options)
