"""Gathering an ONNX file and the side files that hold its weights."""

from collections.abc import Callable
from pathlib import Path

from modelbuild.graph import files


def gather(file: Path, fetch: Callable[[str], Path], folder: Path) -> Path:
    """Link `file` into `folder`, with each side file from `fetch` beside it. Returns the link."""
    structure = files.load_outline(file)
    folder.mkdir(parents=True, exist_ok=True)
    for name in sorted(set(map(files.side_file_name, files.external_tensors(structure)))):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(fetch(name))
    (folder / file.name).symlink_to(file)
    return folder / file.name
