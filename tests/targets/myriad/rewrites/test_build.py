"""Legalisation in a real build."""

import onnx

GRAPH = """<ir_version: 8, opset_import: ["": 17]>
net (float[N,4,8,8] x) => (float[N,4,8,8] y) { ["act"] y = HardSwish(x) }"""


def test_the_manifest_lists_the_rewrites_and_the_onnx_target_has_none(project):
    project.onnx("recipes/net.onnx", GRAPH)
    project.write("recipes/net.yaml", "source: {onnx: net.onnx}\ntargets: {onnx: {}, myriad: {}}\n")
    project.build("net").ok()
    step = project.manifest("net")["steps"]["legalize"]
    assert [rewrite["name"] for rewrite in step["facts"]["rewrites"]] == ["hard_sigmoid"]
    assert step["notes"] == ["the dynamic batch of x is fixed at 1"]
    assert [node.op_type for node in onnx.load(project.artifact("net", "net.onnx")).graph.node] == [
        "HardSwish"
    ]
