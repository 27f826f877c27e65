"""The manual's links lead somewhere, its index is whole, and the tests that it names exist."""

import re

import pytest

from harness import ROOT

pytestmark = pytest.mark.once

README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def links(text):
    """The relative ones, as (path, anchor)."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", text))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_link_is_dead():
    dead = []
    for page in README, *PAGES:
        for path, anchor in links(prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {path}#{anchor}")
    assert dead == []


def test_the_index_lists_every_page():
    index = prose(README).partition("\n## Manual\n")[2]
    assert sorted({ROOT / path for path, _ in links(index) if path.endswith(".md")}) == PAGES


def exists(test):
    path, _, name = test.partition("::")
    if not (ROOT / path).is_file():
        return False
    return path.endswith("_test.c") or f"\ndef {name}(" in (ROOT / path).read_text()


def test_each_promise_names_a_test_that_exists():
    promises = prose(ROOT / "docs/operating.md").partition("\n## Promises\n")[2]
    rows = re.findall(r"^\| (?!Event ).*", promises, re.M)
    assert rows
    for row in rows:
        tests = re.findall(r"`(tests/[^`]+)`", row)
        assert tests and all(map(exists, tests)), row
