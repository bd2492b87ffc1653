import vendors

pytestmark = vendors.needs("tensorrt_rtx")


def test_each_precision_builds_with_no_gpu_and_claims_no_more(project):
    vendors.add_network(project)
    project.write(
        "recipes/net.yaml",
        "extends: _net.yaml\nmatrix: {p: [fp32, fp16, int8]}\ntargets: {tensorrt_rtx: {precision: $p}}",
    )
    moved = "(uint8[1,4,4,3] x) => (float[1,3,4,4] y) "
    moved += "{ a = Transpose<perm = [0, 3, 1, 2]>(x) y = Cast<to = 1>(a) }"
    vendors.add_graph(project, "moved", moved, "{tensorrt_rtx: }")
    project.build().ok()
    engines = set()
    for name in ("net-fp32", "net-fp16", "net-int8"):
        target = project.manifest(name)["targets"]["tensorrt_rtx"]
        assert (target["verified"], target["files"]) == ("indirect", [f"{name}.engine"])
        assert (target["inputs"][0]["dtype"], target["inputs"][0]["shape"]) == ("uint8", [1, 16, 16, 3])
        assert target["cost"]["weights_memory"] > 0
        engines.add(project.artifact(name, f"{name}.engine").read_bytes())
    assert len(engines) == 3
    assert "byte for byte." in project.cli("reproduce", "net-fp16").ok().out
    project.cli("inspect", "artifacts/net-fp16/net-fp16.engine").fails("only with an NVIDIA GPU")


def test_the_node_that_the_parser_refuses_is_named_and_the_driver_is_not_blamed(project):
    graph = "(float[1,4,9,9] x) => (float[1,4] y) { a = Relu(x) [volume] y = Det(a) }"
    vendors.add_graph(project, "net", graph, "{tensorrt_rtx: {precision: fp32}}")
    assert "driver" not in project.build().fails('refuses the node "volume" (Det)').out


def test_forms_that_the_parser_or_the_builder_refuses_are_rewritten(network):
    graph = """(float[1,4,9,9] a) => (float[1,4,?,?] x, float[1,2,?,?] y, float[1,4,9,9] z) {
        x = MaxPool<kernel_shape=[3,3], dilations=[2,1], strides=[2,2]>(a)
        y = ConvTranspose<dilations=[2,2], strides=[2,2]>(a, w)
        n = MeanVarianceNormalization<axes=[2,3]>(a)  z = Celu<alpha=1.5>(n)
    }"""
    built = network(graph, calibration=0, w=(4, 2, 3, 3)).target("tensorrt_rtx")
    assert built.result.verification["error"] < 3e-3
