"""Surgery through the real `doit`."""

import numpy as np
import onnx
import onnxruntime
import pytest

HEADER = '<ir_version: 8, opset_import: ["": 13]>'
NET = HEADER + "net (float[1,3] x) => (float[1,3] y) { [negate] hidden = Neg(x)  [last] y = Relu(hidden) }"
X = np.float32([[-1, -2, 3]])


def output(project, name):
    return onnxruntime.InferenceSession(project.artifact(name, f"{name}.onnx")).run(None, {"x": X})[0]


def recipe(project, name, surgery, source="net.onnx"):
    project.write(
        f"recipes/{name}.yaml",
        f"source: {{onnx: {source}}}\ntargets: {{onnx: }}\nsurgery:\n{surgery}",
    )


def test_a_failure_is_reported_with_its_step_and_its_line(project):
    project.onnx("recipes/net.onnx", NET)
    recipe(project, "net", "  - simplify\n  - extract:\n      inputs: [x]\n      outputs: [hiden]")
    recipe(project, "lossy", "  - remove_nodes: {nodes: last}")
    run = project.build("--continue")
    run.fails("recipes/lossy.yaml:4", "surgery 1 (remove_nodes)", 'changes the output "y"')
    run.fails("recipes/net.yaml:7", "surgery 2 (extract", '"hiden"', "Closest: hidden")


def test_every_form_of_option_comes_through_a_recipe_file(project):
    project.onnx("recipes/net.onnx", NET)
    recipe(
        project,
        "net",
        """
  - repair:
  - set_opset: 11
  - rename: {hidden: 007}
  - add_outputs: 007
  - set_shapes: {x: [-1, 3]}
  - infer_shapes
  - simplify: {max_growth: 1000, skip: nop}
  - replace:
      nodes: {op: Relu}
      fragment: |
        relu (float[N,3] a) => (float[N,3] b) <float floor = {0}, float top = {100}> {
          low = Clip(a, floor, top)
          b = LeakyRelu(low)
        }
  - set_constant: {name: last/floor, value: -.inf}
    changes_results: true
  - set_attribute: {nodes: {op: LeakyRelu}, name: alpha, value: 5e-1}
    changes_results: yes""",
    )
    run = project.build().ok()
    assert "8 (replace): 2 nodes added (1 Clip, 1 LeakyRelu), 1 removed (1 Relu)" in run.out
    assert [port["name"] for port in project.manifest("net")["outputs"]] == ["y", "007"]
    assert output(project, "net").tolist() == [[1, 2, -1.5]]


@pytest.mark.slow
def test_a_python_step_is_redone_when_what_it_imports_changes(project):
    project.onnx("recipes/net.onnx", NET)
    project.write("recipes/choice.py", "OP = 'Abs'")
    project.write(
        "recipes/edits.py",
        """
        from choice import OP

        def swap(graph, name):
            next(node for node in graph.nodes if node.name == name).op = OP
        """,
    )
    recipe(
        project, "net", "  - python: {function: edits.py:swap, args: {name: last}}\n    changes_results: true"
    )
    project.build().ok()
    assert output(project, "net").tolist() == [[1, 2, 3]]
    project.write("recipes/choice.py", "OP = 'Neg'")
    assert "net:surgery" in project.build().ok().built
    assert output(project, "net").tolist() == X.tolist()
    project.edit("recipes/net.yaml", "name: last", "name: absent")
    project.build().fails("surgery 1 (python)", "edits.py", "StopIteration")


def test_a_merged_recipe_is_a_real_dependency_and_a_merged_file_brings_its_weights(project):
    project.onnx("recipes/net.onnx", NET)
    scale = HEADER + "scale (float[1,3] y) => (float[1,3] z) <float k = {2}> { z = Mul(y, k) }"
    project.onnx("recipes/scale.onnx", scale)
    shift = onnx.parser.parse_model(HEADER + "shift (float[1,3] z) => (float[1,3] out) { out = Add(z, w) }")
    shift.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([10, 20, 30]), "w"))
    onnx.save(
        shift,
        project.root / "recipes/shift.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    recipe(project, "scale", "  - rename: {y: features}", "scale.onnx")
    recipe(
        project, "both", "  - merge: {recipe: scale, connect: {y: features}}\n  - merge: {onnx: shift.onnx}"
    )
    project.build("both").ok()
    assert output(project, "both").tolist() == [[12, 24, 30]]
    project.onnx("recipes/scale.onnx", scale.replace("{2}", "{3}"))
    project.write("recipes/w.bin", np.float32([0, 0, 1]).tobytes())
    project.build("both").ok()
    assert output(project, "both").tolist() == [[3, 6, 1]]
