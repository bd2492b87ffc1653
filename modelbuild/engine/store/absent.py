"""What to say of a file that a recipe names, and that is not there."""

from pathlib import Path

from modelbuild.api.errors import closest


def no_file(path: str, root: Path = Path()) -> str:
    """`path` is from `root`. The usual slip is to write it so in the recipe too."""
    parts = Path(path).parts
    for start in range(1, len(parts)):
        if (meant := root.joinpath(*parts[start:])).is_file():
            rule = "a path is written from the recipe's own folder"
            return f"there is no file {path}. There is {meant.relative_to(root).as_posix()}, but {rule}."
    wanted = root / path
    alike = [file.name for file in wanted.parent.glob("*") if file.suffix == wanted.suffix]
    return f"there is no file {path}. {closest(wanted.name, alike) if alike else ''}".rstrip()
