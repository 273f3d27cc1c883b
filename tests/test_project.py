"""The code and the docs keep to what the docs say of them."""

import re

import click
import pytest
from support import ROOT

from bert_data.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def options_of(command):
    for parameter in command.params:
        if isinstance(parameter, click.Option) and parameter.name != "version":
            yield [*parameter.opts, *parameter.secondary_opts]
    for subcommand in getattr(command, "commands", {}).values():
        yield from options_of(subcommand)


def test_every_option_is_documented():
    documented = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES)))
    assert [names for names in options_of(main) if not documented.intersection(names)] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
