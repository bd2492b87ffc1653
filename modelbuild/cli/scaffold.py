"""The files of a new project. No file that is there already is overwritten."""

import re
import shutil
import sysconfig
import textwrap
from pathlib import Path

import modelbuild
from modelbuild.api.errors import BuildError, closest
from modelbuild.engine.store.layout import RECIPES

TEMPLATES = Path(__file__).with_name("templates")
SCHEMA_FILE = "modelbuild.schema.json"
IGNORED = ("/artifacts/", "/cache/", "__pycache__/")
PIPELINES = {"github": ".github/workflows/modelbuild.yml", "gitlab": ".gitlab-ci.yml"}


def create(root: Path) -> None:
    """Into an existing project, this adds to pyproject.toml and .gitignore."""
    (root / RECIPES).mkdir(parents=True, exist_ok=True)
    settings = _text(root / "pyproject.toml")
    if "modelbuild.doit_plugin" not in settings:
        if "[tool.doit" in settings:
            raise BuildError(
                f"pyproject.toml has doit settings already. Merge these in:\n{_template('pyproject.toml')}"
            )
        _append(root / "pyproject.toml", _template("pyproject.toml"))
    if missing := [line for line in IGNORED if line not in _text(root / ".gitignore").splitlines()]:
        _append(root / ".gitignore", "\n".join([*missing, ""]))
    write_new(root / "dodo.py", _template("dodo.py"))


def write_schema(root: Path, text: str) -> None:
    """It replaces the schema of an earlier release, and nothing else."""
    file = root / SCHEMA_FILE
    if not file.exists() or "A modelbuild recipe." in _text(file):
        file.write_text(text, encoding="utf-8")


def add_pipeline(root: Path, service: str) -> Path:
    file = root / PIPELINES[service]
    # A lock file holds the version of Python that project code ran on.
    text = _template(f"{service}.yml").replace("PYTHON_VERSION", sysconfig.get_python_version())
    text = re.sub(r"( +)INSTALL\n", lambda match: textwrap.indent(_template("install.sh"), match[1]), text)
    if not write_new(file, text):
        raise BuildError(f"{file} is there already, and was left as it is.")
    return file


def examples() -> dict[str, Path]:
    package = Path(modelbuild.__path__[0])
    # A wheel holds the repository's recipes/ as examples/.
    folder = package / "examples" if (package / "examples").is_dir() else package.with_name(RECIPES)
    return {file.stem: file for file in sorted(folder.glob("[!_]*.yaml"))}


def add_example(root: Path, name: str) -> None:
    """The recipe, with the bases, recipes and models that it names."""
    known = examples()
    if name not in known:
        raise BuildError(f'no example is named "{name}". {closest(name, known)}')
    folder = known[name].parent
    pending, seen = [known[name]], set()
    while pending:
        seen.add(file := pending.pop())
        target = root / RECIPES / file.relative_to(folder)
        if file.suffix == ".yaml":
            text = file.read_text(encoding="utf-8")
            write_new(target, f"# yaml-language-server: $schema=../{SCHEMA_FILE}\n{text}")
            settings = re.sub(r"(^|\s)#.*", "", text)
            named = [folder / word for word in re.findall(r"[\w/]+\.\w+", settings)]
            named += [
                path for word in re.findall(r"\[(\w+/)\]", settings) for path in folder.glob(f"{word}*")
            ]
            named += [known[word] for word in re.findall(r"recipe: *(\w+)", settings)]
            pending += [path for path in named if path.is_file() and path not in seen]
        elif not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)


def write_new(file: Path, text: str) -> bool:
    """Returns whether the file now holds `text`."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return _text(file) == text


def _append(file: Path, text: str) -> None:
    with file.open("a", encoding="utf-8") as stream:
        stream.write(f"\n{text}" if stream.tell() else text)


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


def _template(name: str) -> str:
    return (TEMPLATES / f"{name}.txt").read_text(encoding="utf-8")
