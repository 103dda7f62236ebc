"""The manual says what the code does."""

import re
from pathlib import Path

import click
import pytest

from fleetmem.cli.main import main
from fleetmem.cli.reference import reference

ROOT = Path(__file__).parents[3]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "commands.md"], ids=lambda page: page.name
)
def test_every_command_that_is_shown_exists_with_its_options(page):
    for line in re.findall(
        r"(?:^|`|\$ )fleetmem ([a-z][^`#|\n]*)", "".join(_code(page.read_text())), re.MULTILINE
    ):
        words = line.split(" -- ")[0].split()
        context = click.Context(main)
        command = main.get_command(context, words[0])
        assert command, line
        if isinstance(command, click.Group) and len(words) > 1:
            command = command.get_command(context, words[1]) or command
        options = {
            name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= options | {"--help"}, line


def test_every_source_file_that_the_architecture_names_exists():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py|\.sql|/))`", (ROOT / "docs/architecture.md").read_text())
    folders = (ROOT, ROOT / "fleetmem", ROOT / "fleetmem/runner")
    assert len(named) > 40
    assert [
        path for path in named if "NAME" not in path and not any((f / path).exists() for f in folders)
    ] == []


def _code(text):
    return (
        found + "\n" for found in re.findall(r"```(?:sh|console)\n.*?```|`fleetmem [^`\n]*`", text, re.DOTALL)
    )
