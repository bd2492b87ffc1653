"""`modelbuild view`: a model in Netron."""

import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

import click

from modelbuild.api.errors import BuildError
from modelbuild.cli.subject import arguments, path_of


@click.command()
@arguments
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(subject: str, step: str | None, port: int, no_browser: bool) -> None:
    """Open a model or a recipe's graph in Netron, which is served to this machine only."""
    from modelbuild.cli.describe import netron

    files = _files(path_of(subject, step))
    try:
        server = netron.Server(files, port)
    except OSError as error:
        raise BuildError(f"port {port} cannot be used: {error.strerror}. Give another --port.") from None
    with server, suppress(KeyboardInterrupt):
        click.echo(f"Serving {subject} at {server.url} (Ctrl-C stops it)")
        if not no_browser:
            # Not waited for: a text browser returns only once it has been served.
            Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()


def _files(path: Path) -> dict[str, Path]:
    """The model, then the files that hold its weights."""
    from modelbuild.graph import describe as onnx
    from modelbuild.graph import files
    from modelbuild.sources.tensorflow import graphdef

    path = path / graphdef.SAVED_MODEL if path.is_dir() else path
    if path.name.lower().endswith(("blob", ".tar.xz")):
        raise BuildError("Netron cannot read a blob. Build with `keep_ir: true`, and view NAME.myriad.xml.")
    if path.name.lower().endswith(".tar.gz"):
        raise BuildError(f"unpack {path.name}, and view the model in it.")
    beside: list[str] = []
    if path.suffix.lower() == ".onnx":
        beside = onnx.side_files(files.load_structure(path))
    elif path.suffix.lower() == ".xml":
        beside = [path.with_suffix(".bin").name]
    elif path.name == graphdef.SAVED_MODEL:
        beside = [f"variables/{file.name}" for file in path.parent.glob("variables/*")]
    return {name: path.parent / name for name in (path.name, *beside)}
