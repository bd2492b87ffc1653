"""What the manual shows must exist: its recipes, its links, and its commands with their flags."""

import functools
import re
import shlex

import click
import pytest
from markdown_it import MarkdownIt
from projects import REPOSITORY, Project

from modelbuild.cli.main import main
from modelbuild.recipe import load, matrix
from modelbuild.recipe.catalog import Catalog

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), REPOSITORY / "cache/README.md"])
TUTORIAL = REPOSITORY / "docs/tutorial.md"
COMMAND = re.compile(r"(?:^|\$ |\./run |&& |\$\()(modelbuild|doit) ([^#>|&)\n]+)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


@functools.cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def fences(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def file_named_by(block):
    """A block that starts with `# recipes/...` is that file."""
    named = re.match(r"# (recipes/\S+)\n", block.content)
    return named and named[1]


def anchors(page):
    """As GitHub makes them."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = (title.content for opening, title in pairs if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    addresses = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [address for address in addresses if address and "://" not in address]


def commands(page, program):
    """The words after `program`, in shell blocks and inline code."""
    inline = [token for token in tokens(page) if token.type == "code_inline"]
    return [
        re.sub(r"[][]", "", words).split()
        for token in (*fences(page, "sh", "console", ""), *inline)
        for found, words in COMMAND.findall(token.content)
        if found == program
    ]


def flags(words):
    return {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}


# The recipe in plugins.md needs its plugin, and is built by that plugin's test.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "plugins.md"], ids=lambda page: page.name
)
def test_each_yaml_block_is_a_recipe_or_sections_of_one(page, project, monkeypatch):
    monkeypatch.chdir(project.root)
    for shipped in REPOSITORY.glob("recipes/*.yaml"):
        project.write(f"recipes/{shipped.name}", shipped.read_bytes())
    for block in fences(page, "yaml"):
        file = file_named_by(block) or f"recipes/line_{block.map[0] + 1}.yaml"
        project.write(file, block.content)
        data, _ = Catalog(project.root / "state").data(file)
        for choice in matrix.choices("block", data).values():
            load.validate({"source": {"onnx": "net.onnx"}} | matrix.filled(data, choice))


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {link.partition("#")[0] for link in links(REPOSITORY / "README.md")}
    assert {f"docs/{page.name}" for page in REPOSITORY.glob("docs/*.md")} <= linked


def test_modelbuild_has_the_commands_and_flags_shown_and_all_its_commands_are_shown():
    context = click.Context(main)
    shown = [words for page in PAGES for words in commands(page, "modelbuild")]
    for words in shown:
        command, rest = main, words
        while isinstance(command, click.Group) and rest and not flags(rest[:1]):
            command, rest = command.get_command(context, rest[0]), rest[1:]
            assert command, words
        known = {flag for parameter in command.get_params(context) for flag in parameter.opts}
        assert flags(rest) <= known, words
    assert set(main.list_commands(context)) <= {words[0] for words in shown}


def test_doit_has_the_commands_and_flags_shown(project):
    shown = [words for page in PAGES for words in commands(page, "doit")]
    table = re.search(r"Flag of `doit build`.*?\n\n", (REPOSITORY / "docs/caching.md").read_text(), re.DOTALL)
    shown.append(["build", *re.findall(r"`(-[\w-]+)", table[0])])
    for name in {words[0] for words in shown}:
        usage = project.doit("help", name).ok().out
        assert f"doit {name}" in usage
        known = set(re.findall(r"(?<!\S)--?[a-z][\w-]*", usage))
        assert flags(word for words in shown if words[0] == name for word in words) <= known


def test_the_shipped_recipes_are_listed_with_whether_they_are_built_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    section = (REPOSITORY / "docs/writing-recipes.md").read_text().partition("## The shipped recipes")[2]
    listed = dict(re.findall(r"^\| `(\w+)` .* (yes|no) \|$", section, re.MULTILINE))
    assert listed == {entry.name: "yes" if entry.default else "no" for entry in Catalog(tmp_path).all()}


@pytest.mark.slow
def test_the_tutorial_works_as_written_in_an_empty_folder(tmp_path):
    project = Project(tmp_path / "project")
    project.root = tmp_path / "empty"
    project.root.mkdir()
    for block in fences(TUTORIAL, "sh", "yaml", "python"):
        if block.info == "sh":
            for line in block.content.splitlines():
                project.run(*shlex.split(line)).ok()
        else:
            project.write(file_named_by(block), block.content)
    assert {"net/net.blob", "net/net.onnx", "net_tflite/net_tflite.tflite"} <= project.artifacts().keys()
    assert (project.root / ".github/workflows/modelbuild.yml").exists()

    rebuilt, mistake = (block.content.strip() for block in fences(TUTORIAL, "text"))
    project.edit("recipes/net.yaml", "shaves: 4", "shaves: 6")
    run = project.build("net").ok()
    assert run.built == {"net:myriad", "net:myriad-verify"}
    assert re.search(r"\(.*\)", rebuilt)[0] in run.out
    project.build("net", "--locked").fails("modelbuild.lock")
    project.edit("recipes/net.yaml", "shaves:", "shave:")
    project.cli("check").fails(mistake)
