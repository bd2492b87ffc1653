"""What a build costs at one and at ten times the size. See docs/benchmarks.md.

    python benchmarks/growth.py [recipes] [small] [nodes] [weights] [--folder FOLDER]

`weights` needs 12 GB of disk for a while.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import measure
import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

from modelbuild.cli import scaffold

QUICK_RUNS = 7
WIDTH = 2500
"""A square matrix of this side is 25 MB."""


def new_project(folder: Path, name: str) -> Path:
    scaffold.create(folder / name)
    return folder / name


def add_recipe(project: Path, name: str, source: str, **sections: object) -> None:
    recipe = {"source": {"onnx": source}, "targets": {"onnx": {}}, **sections}
    (project / f"recipes/{name}.yaml").write_text(yaml.safe_dump(recipe), encoding="utf-8")


def write_model(
    file: Path, nodes: list[onnx.NodeProto], constants: list[onnx.TensorProto], shape: list[int]
) -> None:
    """Its input is `x`. Its output is the last node's, and has the same shape."""
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name in ("x", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, file.stem, [x], [y], constants)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), file)


def write_chain(file: Path, blocks: int, seed: int = 0) -> None:
    """Five nodes a block, with an Identity for `simplify` to remove and an Abs for legalisation."""
    random = np.random.RandomState(seed)
    nodes, constants, last = [], [], "x"
    for block in range(blocks):
        weights = random.standard_normal((4, 4, 1, 1)).astype(np.float32) / 8
        constants.append(numpy_helper.from_array(weights, f"w{block}"))
        for op, *others in (("Conv", f"w{block}"), ("Abs",), ("Identity",), ("Tanh",), ("Add", "x")):
            nodes.append(helper.make_node(op, [last, *others], [last := f"{op}{block}"]))
    write_model(file, nodes, constants, [1, 4, 8, 8])


def write_heavy(file: Path, layers: int) -> None:
    """Matrices in a side file, of which one at a time is in memory."""
    random = np.random.default_rng(0)
    nodes, constants, last = [], [], "x"
    with file.with_suffix(".data").open("wb") as data:
        for layer in range(layers):
            weights = (random.random((WIDTH, WIDTH), np.float32) - 0.5) * (12 / WIDTH) ** 0.5
            tensor = numpy_helper.from_array(weights, f"w{layer}")
            place = (file.with_suffix(".data").name, data.tell(), data.write(tensor.raw_data))
            onnx.external_data_helper.set_external_data(tensor, *place)
            tensor.ClearField("raw_data")
            constants.append(onnx.load_tensor_from_string(tensor.SerializeToString()))
            nodes.append(helper.make_node("MatMul", [last, tensor.name], [last := f"y{layer}"]))
    write_model(file, nodes, constants, [1, 3, 1, WIDTH])


def typical(run: Callable[..., float], *arguments: object) -> float:
    return statistics.median(run(*arguments) for _ in range(QUICK_RUNS))


def recipes(folder: Path) -> None:
    """The recipes have one model, so that the first build is quick. A no-op cannot tell."""
    measure.print_header(
        "Recipes", "Empty doit", "No-op of all", "In empty doits", "No-op of one", "In empty doits"
    )
    for count in (100, 1000):
        project = new_project(folder, str(count))
        write_chain(project / "recipes/model.onnx", 1)
        for number in range(count):
            add_recipe(project, f"r{number}", "model.onnx")
        measure.seconds(measure.BUILD, project)
        empty = typical(measure.empty_doit, folder)
        cells = []
        for command, goal in ((measure.BUILD, 10), ((*measure.BUILD, "r0"), 3)):
            seconds = typical(measure.seconds, command, project)
            cells += [f"{seconds:.2f} s", measure.against(seconds / empty, goal)]
        measure.print_row(f"{count:,}", f"{empty:.2f} s", *cells)


def small(folder: Path) -> None:
    measure.print_header("Small recipes", "Cold build", "Seconds for each")
    for count in (25, 250):
        project = new_project(folder, str(count))
        for number in range(count):
            write_chain(project / f"recipes/r{number}.onnx", 2, seed=number)
            add_recipe(project, f"r{number}", f"r{number}.onnx")
        seconds = measure.seconds(measure.BUILD, project)
        measure.print_row(str(count), f"{seconds:.1f} s", measure.against(seconds / count, 0.3))


def nodes(folder: Path) -> None:
    """A small recipe goes first, in the same worker, so that no step's time holds its imports."""
    edits = {"simplify": "simplify", "remove_nodes": {"remove_nodes": {"nodes": {"op": "Identity"}}}}
    tasks = [*(f"{name}:surgery" for name in edits), "legal:legalize"]
    measure.print_header("Nodes", *(f"Surgery: `{name}`" for name in edits), "Legalisation")
    project, rows = new_project(folder, "nodes"), []
    for count in (10, 2000, 20_000):
        write_chain(project / f"recipes/{count}.onnx", count // 5)
        for name, edit in edits.items():
            add_recipe(project, f"n{count}_{name}", f"{count}.onnx", surgery=[edit])
        add_recipe(project, f"n{count}_legal", f"{count}.onnx", targets={"myriad": {}})
        rows.append([f"n{count}_{task}" for task in tasks])
    selected = [task for row in rows for task in row]
    measure.seconds((*measure.BUILD, "-n", "1", "--summary", "summary.json", *selected), project)
    steps = json.loads((project / "summary.json").read_bytes())["steps"]
    seconds = {step["task"]: step["seconds"] for step in steps}
    few, many = ([seconds[task] for task in row] for row in rows[1:])
    measure.print_row("2,000", *(f"{each:.2f} s" for each in few))
    measure.print_row("20,000", *(f"{each:.2f} s" for each in many))
    measure.print_row("growth", *(f"{b / a:.1f} times" for a, b in zip(few, many, strict=True)))


def weights(folder: Path) -> None:
    measure.print_header("Weights", "Peak memory", "In sizes of the weights", "No-op", "A no-op reads")
    preprocess = {"x": {"feed": {"layout": "NCHW", "dtype": "uint8"}, "divide": 255, "mean": 0.5}}
    for layers in (10, 100):
        project, size = new_project(folder, str(layers)), layers * WIDTH**2 * 4 / 1e6
        write_heavy(project / "recipes/heavy.onnx", layers)
        add_recipe(project, "heavy", "heavy.onnx", preprocess=preprocess)
        peak = measure.megabytes(measure.BUILD, project)
        read = measure.megabytes_read(measure.BUILD, project)
        no_op = typical(measure.seconds, measure.BUILD, project)
        memory = (f"{peak:,.0f} MB", measure.against(peak / size, 4))
        measure.print_row(f"{size:,.0f} MB", *memory, f"{no_op:.2f} s", f"{read:.1f} MB")


def main() -> None:
    rows = {row.__name__: row for row in (recipes, small, nodes, weights)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", help="by default, all")
    parser.add_argument("--folder", type=Path, help="where to work")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"no row is named {min(unknown)}")
    for name in arguments.rows or rows:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            rows[name](Path(folder).absolute())


if __name__ == "__main__":
    main()
