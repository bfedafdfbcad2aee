"""The manual's examples run, its links lead somewhere, and its commands and options exist."""

import doctest
import pkgutil
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

import gpufp
from gpufp.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
MODULES = [module.name for module in pkgutil.walk_packages(gpufp.__path__, "gpufp.")]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return [
        text for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S) if kind in languages
    ]


def commands(page, *languages):
    lines = "".join(blocks(page, *languages)).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gpufp ")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::gpufp.GpufpWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "bash")], ids=lambda page: page.name)
def test_examples_run(page):
    """A `bash` or `python` block stands on its own. An `sh` or `py` block needs the reader's files."""
    for arguments in commands(page, "bash"):
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
        assert not stopped.value.code, arguments
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)


@each_page
def test_commands_and_options_exist(page):
    for name, *words in commands(page, "sh", "bash", "console"):
        known = {spelling for each in COMMANDS[name].params for spelling in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known | {"--help"}


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    options = {
        each.opts[0] for command in COMMANDS.values() for each in command.params if each.opts[0].startswith("--")
    }
    assert [option for option in sorted(options) if not re.search(rf"{option}\b", manual)] == []


@each_page
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.filterwarnings("ignore::gpufp.GpufpWarning")
def test_docstring_examples_hold():
    results = [doctest.testmod(import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 50
    assert [name for name, result in zip(MODULES, results, strict=True) if result.failed] == []
