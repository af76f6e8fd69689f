"""The manual leads nowhere that is gone, and leaves out nothing that can be set or called."""

import re

import pytest
from msgspec import inspect

from skilld.config import Config
from skilld.config.file import parse_config
from tests.docs.pages import PAGES, ROOT, anchor, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def resolves(page, path, fragment):
    target = page.parent / path if path else page
    if not (fragment and target.exists()):
        return target.exists()
    return fragment in map(anchor, re.findall(r"(?m)^#+ (.*)", prose(target)))


def keys(kind):
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield field.encode_name
            yield from keys(field.type)
    yield from (key for each in getattr(kind, "types", ()) for key in keys(each))
    for part in ("item_type", "value_type", "type"):
        if hasattr(kind, part):
            yield from keys(getattr(kind, part))


@each_page
def test_every_relative_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, *link)] == []


def test_every_toml_block_is_a_configuration():
    texts = [
        (page, text) for page in PAGES for kind, text in blocks(page.read_text()) if kind == "toml"
    ]
    assert texts
    for page, text in texts:
        parse_config(text.encode(), page.name)


def test_the_readme_leads_to_every_page():
    readme, *manual = PAGES
    assert set(manual) <= {ROOT / path for path, _ in links(readme)}


def test_the_source_names_only_pages_that_exist():
    sources = [*ROOT.glob("skilld/**/*.py"), *ROOT.glob("skilld/**/*.mjs")]
    named = {name for path in sources for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named <= {str(page.relative_to(ROOT)) for page in PAGES}


def test_every_key_of_the_configuration_is_in_the_manual():
    words = {word for page in PAGES for word in re.findall(r"\w+", page.read_text())}
    known = set(keys(inspect.type_info(Config)))
    assert "cache_write_1h" in known
    assert known <= words
