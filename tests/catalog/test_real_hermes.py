"""The audit's predictions, held against what Hermes sends to a model."""

import json
import os
import re
import shutil

import pytest

from tests.catalog.test_skill import RESAVED
from tests.support.daemon import write_skill
from tests.support.hermes import Hermes
from tests.support.model_server import ModelServer, say, steps, together, use

pytestmark = pytest.mark.integration

DESCRIPTIONS = [
    "a" * 60,
    "b" * 61,
    "技" * 60,
    "能" * 61,
    "",
    "42",
    "yes",
    "[One, two]",
    "Bills: pay them.",
    "Posts to #general daily.",
    "\"'Quoted twice.'\"",
    ">\n  Folded over\n  two lines.",
    "|\n  Kept on\n  two lines, and long enough to be cut short somewhere.",
    ">\n  Lost to a later line.\nhint: [a] [b]",
    "Outer.\nmetadata:\n  description: Inner.\n  owner: @me",
    "Dated.\nupdated: 2026-02-31",
    "First.\ndescription: Second.",
]


@pytest.fixture
def hermes(sandbox):
    with ModelServer() as model:
        hermes = Hermes(sandbox, model)
        yield hermes
        hermes.close()


def audited(hermes):
    return json.loads(hermes.sandbox.cli("audit", "--json").stdout)


def awkward_library(hermes):
    root = hermes.home() / "skills"
    for number, description in enumerate(DESCRIPTIONS):
        write_skill(root / "words", f"w{number}", description=description)
    for form, (data, _) in RESAVED.items():
        path = write_skill(root / "saved" / form, form)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    for folder in (".archive", ".mine", "words/w0", "words/w0/assets", "twins"):
        write_skill(root / folder, "twin", description=f"In {folder}.")
    shutil.copytree(root / "twins/twin", root / "twins/second")
    write_skill(root, "off")
    write_skill(root, "chat", "platforms: [telegram]")
    write_skill(hermes.sandbox.library, "w1", description="Shadowed.")
    write_skill(hermes.sandbox.library, "external")
    settings = {"external_dirs": [str(hermes.sandbox.library)], "disabled": ["off"]}
    hermes.profile("default", skills=settings)
    # A real library can be added to the comparison.
    if extra := os.environ.get("TEST_SKILL_LIBRARY"):
        shutil.copytree(extra, root / "extra")


def test_the_shown_lines_are_those_of_hermes_index(hermes):
    awkward_library(hermes)
    hermes.run("-z", "Hello.", "-t", "skills")
    index = re.search(r"<available_skills>\n(.*)\n</av", hermes.model.calls[0].system, re.DOTALL)[1]
    without_categories = re.sub(r"(?m)^  \S+:\n(?=    - )", "", index)
    sent = re.split(r"(?:^|\n)    - ", without_categories)[1:]
    # Hermes lists a file that it cannot decode, though it cannot open it.
    predicted = [
        f"{skill['name']}: {skill['shown']}" if skill["shown"] else skill["name"]
        for skill in audited(hermes)["skills"]
        if skill["status"] in ("listed", "cut") or "cannot open it" in skill["reason"]
    ]
    assert len(sent) > len(DESCRIPTIONS) + len(RESAVED)
    assert sorted(predicted) == sorted(sent)


def test_hermes_refuses_exactly_the_names_that_the_audit_says_it_will(hermes):
    root = hermes.home() / "skills"
    for folder, name in [("a", "twin"), ("b", "twin"), ("a", "notes"), ("a", "fine"), ("a", "old")]:
        write_skill(root / folder, name)
    write_skill(root, "chat", "platforms: [telegram]")
    (root / "b/notes.md").write_text("Loose.")
    (root / "a/old/SKILL.md").write_bytes(b"---\nname: old\ndescription: Caf\xe9.\n---\n")
    names = ["twin", "notes", "fine", "old", "chat"]
    hermes.model.script = steps(together(*(use("skill_view", name=n) for n in names)), say("Done."))
    hermes.run("-z", "Open them.", "-t", "skills")
    results = zip(names, hermes.model.calls[-1].results, strict=True)
    refused = {name for name, result in results if '"success": false' in result}
    findings = audited(hermes)["findings"]
    assert refused == {
        f["name"] for f in findings if f["code"] in ("ambiguous-name", "never-loads")
    }
    assert refused == set(names) - {"fine"}
