"""`modelbuild reduce`: the smallest subgraph on which a recipe's target still fails."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import click

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.api.step import Output
from modelbuild.check.reduce import search, trial
from modelbuild.check.verify import samples
from modelbuild.cli.builds import results
from modelbuild.engine.build.settings import Settings
from modelbuild.graph import files
from modelbuild.recipe.planner import Plan


@click.command()
@click.argument("name")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The ONNX file to write.",
)
@click.option("--target", help="The target to reduce for. By default, the first that fails.")
def command(name: str, output: Path, target: str | None) -> None:
    """Shrink the graph of the recipe NAME to the few nodes on which a target still fails in the same way."""
    if not output.absolute().parent.is_dir():
        raise BuildError(f"there is no folder {output.parent} to write to.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        plan = _fetch(name, folder)
        if target and target not in plan.targets:
            raise BuildError(f'{name} has no target "{target}". {closest(target, plan.targets)}')
        reduced = _first_reduced(plan, [target] if target else list(plan.targets), folder)
        if reduced is None:
            raise BuildError(f"{name} builds, so there is nothing to reduce.")
        if files.is_large(reduced.model):
            raise BuildError("the graph that still fails has more weights than one ONNX file can hold.")
        shutil.copyfile(files.save(reduced.model, folder / "reduced"), output)
    counts = Counter(node.op_type for node in reduced.model.graph.node)
    nodes = listed(f"{count} {op}" for op, count in counts.items())
    click.echo(f"Wrote {output}: {nodes}.\nOn it, {reduced.failure.step} fails: {reduced.failure.message}")


def _fetch(name: str, folder: Path) -> Plan:
    """Build the recipe up to its targets, and link its graph and its reference samples into `folder`."""
    with results.project_session(Settings()) as session:
        entries = session.catalog.select([name])
        if len(entries) != 1:
            raise BuildError(f"name one recipe: {listed(entry.name for entry in entries)}.")
        build = session.start(entries[0])
        if build is None:
            raise BuildError(f"{name} cannot be planned.")
        for output in (build.plan.graphs["preprocess"], Output("reference")):
            for file, path in build.files(output).items():
                (folder / file).symlink_to(path.absolute())
        return build.plan


def _first_reduced(plan: Plan, targets: list[str], folder: Path) -> search.Reduced | None:
    model, cases = files.load(folder), samples.load(folder)
    for target in targets:
        click.echo(f"Trying the target {target}.")
        steps = trial.rewired([plan.steps[step] for step in plan.targets[target]], plan.graphs["preprocess"])
        if reduced := search.reduce(
            steps, model, cases, lambda count: click.echo(f"  fails; nodes: {count}")
        ):
            return reduced
    return None
