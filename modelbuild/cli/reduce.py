"""`modelbuild reduce`: the smallest subgraph on which a recipe's target still fails."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import click

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.check.reduce import search, trial
from modelbuild.check.verify import samples
from modelbuild.cli import subject
from modelbuild.cli.builds import results
from modelbuild.engine.build.settings import Settings
from modelbuild.graph import files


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
    """Shrink the graph of the recipe NAME to the few nodes on which a target still fails in the same way.

    NAME may be an artifact with its manifest beside it, which then names the recipe and the target.
    """
    if Path(name).suffix not in (".yaml", ".yml") and Path(name).is_file():
        name, target = _maker(Path(name))
    if not output.absolute().parent.is_dir():
        raise BuildError(f"there is no folder {output.parent} to write to.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        reduced = _first_reduced(name, target, folder)
        if reduced is None:
            raise BuildError(f"{name} builds, so there is nothing to reduce.")
        if files.is_large(reduced.model):
            raise BuildError("the graph that still fails has more weights than one ONNX file can hold.")
        shutil.copyfile(files.save(reduced.model, folder / "reduced"), output)
    counts = Counter(node.op_type for node in reduced.model.graph.node)
    nodes = listed(f"{count} {op}" for op, count in counts.items())
    click.echo(f"Wrote {output}: {nodes}.\nOn it, {reduced.failure.step} fails: {reduced.failure.message}")


def _maker(file: Path) -> tuple[str, str]:
    manifest, target = subject.published(file)
    if not manifest or not target:
        raise BuildError(
            f"no manifest beside {file.name} names its recipe, and `reduce` needs the graph that it was "
            "compiled from. Name the recipe, or compare the file with its model by `modelbuild diff`."
        )
    return manifest["name"], target


def _first_reduced(name: str, target: str | None, folder: Path) -> search.Reduced | None:
    """Build the recipe up to its targets, and reduce for the first that fails."""
    with results.project_session(Settings()) as session:
        entries = session.catalog.select([name])
        if len(entries) != 1:
            raise BuildError(f"name one recipe: {listed(entry.name for entry in entries)}.")
        build = session.start(entries[0])
        if build is None:
            raise BuildError(f"{name} cannot be planned.")
        targets = build.plan.targets
        if target and target not in targets:
            raise BuildError(f'{name} has no target "{target}". {closest(target, targets)}')
        for kind in [target] if target else targets:
            planned = targets[kind]
            (own := folder / kind).mkdir()
            for output in (planned.graph, planned.upstream.reference):
                for file, path in build.files(output).items():
                    (own / file).symlink_to(path.absolute())
            click.echo(f"Trying the target {kind}.")
            steps = trial.rewired(planned.steps, planned.graph, planned.upstream.model)
            if reduced := search.reduce(
                steps,
                files.load(own),
                samples.load(own),
                lambda count: click.echo(f"  fails; nodes: {count}"),
            ):
                return reduced
    return None
