"""`modelbuild cache`."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path

import click

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import layout, upkeep
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.local import Store

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "": 86400}
USUAL_AGE = 30 * SECONDS["d"]


@click.group("cache")
def command() -> None:
    """Look after the store: cache/, or the folder that MODELBUILD_CACHE names."""


@contextlib.contextmanager
def _in_project() -> Iterator[Path]:
    with contextlib.chdir(layout.project_root()):
        yield layout.store_folder()


@command.command()
def info() -> None:
    """Show where the store is, and how much it holds."""
    with _in_project() as store:
        click.echo(f"{store}: {_described(upkeep.measure(store))}")


@command.command()
@click.option("--remove", is_flag=True, help="Delete what is damaged.")
def verify(remove: bool) -> None:
    """Read everything in the store, and check it by its digest."""
    with _in_project() as store:
        damaged = list(upkeep.damaged(store))
        for path, why in damaged:
            click.echo(f"{path.relative_to(store).as_posix()}: {why}")
            if remove:
                path.unlink()
        if damaged and not remove:
            raise BuildError(
                "no build will use these entries. `modelbuild cache verify --remove` deletes them."
            )
        click.echo(f"Whole: {_described(upkeep.measure(store))}")


@command.command()
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
)
def add(files: tuple[Path, ...]) -> None:
    """Store files, so that a recipe that pins them by `sha256` needs no network."""
    with _in_project() as folder, contextlib.closing(Store(folder, Digests(), lambda text: None)) as store:
        for file in files:
            with store.scratch() as scratch:
                (scratch / "file").symlink_to(file)
                click.echo(f"{store.add(scratch / 'file')}  {file.name}")


def _size(_context: object, _option: object, text: str | None) -> int | None:
    from pydantic import ByteSize, TypeAdapter

    try:
        return (
            None
            if text is None
            else TypeAdapter(ByteSize).validate_python(re.sub(r"(?i)([kmgt])$", r"\1B", text))
        )
    except ValueError:
        raise click.BadParameter("give a size such as 500MB or 20GiB") from None


def _age(_context: object, _option: object, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+\.?\d*) ?([smhdw]?)", text)):
        raise click.BadParameter("give an age such as 12h, 30d or 2w")
    return float(match[1]) * SECONDS[match[2]]


@command.command()
@click.option(
    "--max-size",
    callback=_size,
    metavar="SIZE",
    help="Remove the least recently used until the store fits, such as 20GB.",
)
@click.option(
    "--older-than",
    callback=_age,
    metavar="AGE",
    help="Remove what has not been used for this long, such as 7d.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def gc(max_size: int | None, older_than: float | None, dry_run: bool) -> None:
    """Shrink the store; with no limit given, by what has not been used for 30 days.

    What the current recipes need, and what a running build uses, stays.
    """
    from modelbuild.cli.builds import results
    from modelbuild.cli.builds.session import Session
    from modelbuild.engine.build.settings import Settings

    settings = Settings(dry=True, offline=True, remote=None, keep_going=True)
    with _in_project() as store, Session(settings, io.StringIO()) as session:
        gone = upkeep.collect(
            store,
            results.needed(session),
            max_size,
            USUAL_AGE if max_size is older_than is None else older_than,
            dry_run,
        )
    click.echo(f"{'Would remove' if dry_run else 'Removed'} {_described(gone)}")
    if not dry_run:
        click.echo(f"Kept {_described(upkeep.measure(store))}")


def _described(amount: upkeep.Amount) -> str:
    return f"{amount.records} records and {amount.files} files, {amount.size / 1e6:,.1f} MB."
