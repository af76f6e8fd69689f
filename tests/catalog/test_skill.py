"""Files as people really write and save them."""

import codecs
import os

import pytest

from skilld.catalog.frontmatter import MAX_FRONTMATTER_CHARS
from skilld.catalog.skill import MAX_FILE_BYTES, StaleSkillError, parse_skill, read_bytes
from skilld.catalog.warnings import MAX_WARNINGS
from skilld.model import Budget, Manifest

PATH = "/skills/folder/SKILL.md"
CLEAN = """\
---
name: rota
description: Plans the café rota.
priority: 70
tier: engineering
budget:
  max_tokens: 6000
  max_wall_seconds: 4.5
writes_to:
  - state/rota.json
depends_on: [bash]
---

Ask who is away.
"""
POLICY = Manifest(70, "engineering", Budget(6000, None, 4.5), ("state/rota.json",), ("bash",))


def read(text):
    return parse_skill(PATH, text if isinstance(text, bytes) else text.encode())


def with_fields(fields):
    """`fields` begin on line 4."""
    return read(f"---\nname: rota\ndescription: Plans the rota.\n{fields}\n---\nBody.\n")


def lines_warned_of(skill):
    return {warning.line for warning in skill.warnings}


def tokens(limit):
    return Manifest(budget=Budget(max_tokens=limit))


def wall(seconds):
    return Manifest(budget=Budget(max_wall_seconds=seconds))


RESAVED = {
    "clean": (CLEAN, False),
    "crlf": (CLEAN.replace("\n", "\r\n"), False),
    "cr": (CLEAN.replace("\n", "\r"), False),
    "bom": (codecs.BOM_UTF8 + CLEAN.encode(), False),
    "trailing-spaces": (CLEAN.replace("\n", "  \n"), False),
    "no-body": (CLEAN[: CLEAN.rindex("---") + 3], False),
    "utf-16": (CLEAN.encode("utf-16"), True),
    "own-replacement-character": (CLEAN + "\ufffd", False),
    "one-stray-byte": (CLEAN.encode() + b"\x93", True),
    "tabs": (CLEAN.replace("\n  ", "\n\t"), True),
    "no-break-indent": (CLEAN.replace("\n  ", "\n\xa0\xa0"), True),
    "no-break-after-colon": (CLEAN.replace(": ", ":\xa0"), True),
    "no-space-after-colon": (CLEAN.replace("priority: ", "priority:"), True),
    "full-width-colon": (CLEAN.replace("tier: ", "tier\uff1a"), True),
    "blank-first": ("\n" + CLEAN, True),
    "headers-first": ("Content-Type: text/markdown\n\n" + CLEAN, True),
    "unclosed": (CLEAN.replace("]\n---", "]"), True),
    "stray-text": (CLEAN.replace("tier:", "see the wiki\ntier:"), True),
    "bad-key-elsewhere": (CLEAN.replace("tier:", "hint: [day] [--all]\ntier:"), True),
    "reserved-character": (CLEAN.replace("tier:", "author: @me\ntier:"), True),
    "impossible-date": (CLEAN.replace("tier:", "updated: 2026-02-31\ntier:"), False),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_like_the_clean_one(form):
    data, warns = RESAVED[form]
    skill = read(data)
    assert (skill.name, skill.description) == ("rota", "Plans the café rota.")
    assert skill.manifest == POLICY
    assert bool(skill.warning_lines) == warns


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32", "utf-32-be"])
def test_a_wide_encoding_is_named_and_not_guessed(encoding):
    assert "UTF-32, UTF-16 with no byte order mark" in " ".join(
        read(CLEAN.encode(encoding)).warning_lines
    )


def test_a_byte_that_is_not_utf8_costs_only_itself():
    skill = read(CLEAN.encode("cp1252"))
    assert (skill.description, skill.manifest) == ("Plans the caf\ufffd rota.", POLICY)
    assert ":3: it is not valid UTF-8, and was not read in full" in skill.warning_lines[0]


@pytest.mark.parametrize(
    ("fields", "manifest"),
    [
        ('priority: "80"', Manifest(80)),
        ("priority: \u201c80\u201d", Manifest(80)),
        ("Priority: 080", Manifest(80)),
        ("priority: 0", Manifest(0)),
        ("priority: 80\npriority: 80", Manifest(80)),
        ("priority: 5\ntier: Creative", Manifest(5, "creative")),
        ("priority:\nwrites_to: null\nbudget: {}\ndepends_on: []", Manifest()),
        ('budget:\n  max_tokens: "8,000"', tokens(8000)),
        ("budget:\n  max_tokens: 8k", tokens(8000)),
        ("budget:\n  max_tokens: 8_000", tokens(8000)),
        ("budget:\n  max_tokens: 8 000 tokens", tokens(8000)),
        ("budget:\n  maxTokens: 1.5M", tokens(1_500_000)),
        ("budget:\n  max_tokens: 010", tokens(10)),
        ("budget:\n  max_tokens: 0", tokens(0)),
        ("budget:\n  max_tokens: unlimited", Manifest()),
        ("budget.max_tokens: 1e4", tokens(10_000)),
        ("budget:\n  max_wall_seconds: 2m", wall(120)),
        ("budget:\n  max_wall_seconds: 500ms", wall(0.5)),
        ("budget:\n  max_wall_seconds: 1,5", wall(1.5)),
        ("budget:\n  max_cost_usd: $0.25", Manifest(budget=Budget(max_cost_usd=0.25))),
        ("base: &b {max_tokens: 1}\nbudget:\n  <<: *b\n  max_tokens: 9", tokens(9)),
        ("base: &b {max_tokens: 7}\nbudget: {<<: *b}", tokens(7)),
        ("depends_on: bash, file-read", Manifest(depends_on=("bash", "file-read"))),
        ("depends-on: [no, 010]", Manifest(depends_on=("no", "010"))),
        ("writes_to: My Notes/", Manifest(writes_to=("My Notes/",), advisory=("My Notes/",))),
        ('writes_to: \'["a/", "b"]\'', Manifest(writes_to=("a/", "b"), advisory=("a/",))),
        ("transports: Discord", Manifest(transports=("discord",))),
        ('metadata:\n  priority: "75"\n  depends-on: "a, b"', Manifest(75, depends_on=("a", "b"))),
        ("metadata: null", Manifest()),
        ("dependencies: [numpy]\nrequires: {bins: [git]}\nrelated_skills: [a]", Manifest()),
        ("metadata:\n  othertool:\n    priority: 95", Manifest()),
    ],
)
def test_a_value_with_one_clear_reading_is_read_quietly(fields, manifest):
    skill = with_fields(fields)
    assert (skill.manifest, skill.warning_lines) == (manifest, ())


@pytest.mark.parametrize(
    ("fields", "line"),
    [
        ("priority: high", 4),
        ("priority: P0", 4),
        ("priority: 500", 4),
        ("priority: true", 4),
        ("priority: -1", 4),
        ("priority: 30\npriority: 70", 5),
        ("priorty: 80", 4),
        ("tier: 1", 4),
        ("tier: [meta]", 4),
        ("budget: 500", 4),
        ("budget: {max_tokens: 8,000}", 4),
        ("budget: {max_cost_usd: 1,50}", 4),
        ("budget:\n  max_tokens: 8.000", 5),
        ("budget:\n  max_tokens: 1.5", 5),
        ("budget:\n  max_tokens: -1", 5),
        ("budget:\n  max_tokens: none", 5),
        ("budget:\n  max_tokens: 1e99", 5),
        ("budget:\n  max_wall_seconds: 1,500", 5),
        ("budget:\n  max_wall_seconds: 1:30", 5),
        ("budget:\n  max_cost_usd: .nan", 5),
        ("budget:\n  max_token: 5", 5),
        ("budget:\nmax_tokens: 5", 5),
        ("depends_on:\n  files: [a]", 5),
        ("writes_to: Reads only, writes nothing", 4),
        ("writes_to: none", 4),
        ("writes_to: a.json b.json", 4),
        ("writes_to:\n  -notes/", 5),
        ("writes_to:\n  \u2013 notes/", 5),
        ("metadata:\n  priority:80", 5),
        ("metadata:\n  skilld.colour: red", 5),
        ("disable-model-invocation: perhaps", 4),
    ],
)
def test_anything_else_falls_back_with_a_warning_that_names_file_and_line(fields, line):
    skill = with_fields(fields)
    assert skill.manifest == Manifest()
    assert skill.warning_lines
    assert all(warning.startswith(f"{PATH}:{line}: ") for warning in skill.warning_lines)


def test_a_priority_that_may_be_a_rank_is_read_with_a_warning():
    skill = with_fields("priority: 1")
    assert (skill.manifest.priority, lines_warned_of(skill)) == (1, {4})


def test_one_unreadable_limit_leaves_the_others():
    skill = with_fields("budget: {max_tokens: 8,000, max_tool_calls: 3}")
    assert skill.manifest.budget == Budget(max_tool_calls=3)


def test_skillds_namespace_beats_the_top_level_which_beats_metadata_field_by_field():
    skill = with_fields(
        "priority: 20\ntier: creative\nbudget: {max_tokens: 1, max_tool_calls: 2}\n"
        "metadata:\n  tier: meta\n  writes_to: out/\n  skilld.budget.max_tokens: '9'\n"
        "  skilld:\n    priority: 90"
    )
    assert skill.manifest == Manifest(90, "creative", Budget(9, 2), ("out/",))


def test_a_bad_line_under_metadata_spares_its_neighbours():
    skill = with_fields("metadata:\n  owner: @ops\n  skilld:\n    writes_to:\n      - *.md")
    assert skill.manifest.writes_to == ("*.md",)


@pytest.mark.parametrize(
    ("frontmatter", "name", "description", "warns"),
    [
        ("description: Times tea.", "folder", "Times tea.", False),
        ("name: CI/CD Helper\ndescription: Tidies.", "CI/CD Helper", "Tidies.", False),
        ("name: 007\ndescription: Spies.", "007", "Spies.", True),
        ("name: [a]\ndescription: Tidies.", "folder", "Tidies.", True),
        ("name: a\ndescription:", "a", "", True),
        ("name: a\ndescription: >\n  One\n  two.", "a", "One two.", False),
        ("name: a\ndescription: >\n  One\n  two.\nhint: [a] [b]", "a", "One two.", True),
        ("name: a\ndescription: |\n  One\n  ---\n  two.", "a", "One\n---\ntwo.", False),
        ("name: a\ndescription: [One, two.]", "a", "One two.", True),
        ("name: a\ndescription: Posts to #general daily.", "a", "Posts to", True),
        ("name: a\ndescription: >\n  One.\n  priority: 80", "a", "One. priority: 80", True),
    ],
)
def test_name_and_description_are_the_authors(frontmatter, name, description, warns):
    skill = read(f"---\n{frontmatter}\n---\n")
    assert (skill.name, skill.description, bool(skill.warning_lines)) == (name, description, warns)


@pytest.mark.parametrize("text", ["", "# Title\n\n---\n\nNote: a rule.\n\n---\n"])
def test_plain_markdown_is_a_skill_named_after_its_folder(text):
    skill = read(text)
    assert (skill.name, skill.description, lines_warned_of(skill)) == ("folder", "", {1})


def test_tags_are_gathered_from_where_hosts_keep_them():
    skill = with_fields("tags: a, b\nmetadata:\n  hermes:\n    tags: [b, c]")
    assert skill.tags == ("a", "b", "c")


def laughs():
    rows = [f"  - &n{n} [{', '.join([f'*n{n - 1}'] * 10)}]" for n in range(1, 12)]
    return "\n".join(["junk:", "  - &n0 ha", *rows])


@pytest.mark.parametrize(
    ("junk", "complaint"),
    [
        (laughs(), "10,000 values"),
        (f"junk: [&a {'x' * 9000}{', *a' * 900}]", "10,000 values"),
        ("junk: " + "[" * 21 + "]" * 21, "nested more than 20 deep"),
        ("junk: " + "[" * 30_000, "not valid YAML"),
        ("junk: &a [*a]", "not valid YAML"),
        ("junk: " + "x" * MAX_FRONTMATTER_CHARS, "65,536 characters"),
    ],
    ids=["aliases", "long-aliases", "nesting", "endless-nesting", "self-reference", "length"],
)
def test_a_key_past_a_limit_is_dropped_and_the_skill_still_loads(junk, complaint):
    skill = with_fields(f"priority: 60\n{junk}")
    assert skill.manifest.priority == 60
    assert complaint in skill.warning_lines[0]


def test_warnings_are_bounded():
    skill = with_fields("\n".join(f"stray line {n}" for n in range(500)))
    assert len(skill.warning_lines) == MAX_WARNINGS + 1


def on_disk(tmp_path, text):
    path = tmp_path / "SKILL.md"
    path.write_text(text)
    return parse_skill(str(path), read_bytes(str(path)))


def test_the_body_comes_without_frontmatter(tmp_path):
    assert on_disk(tmp_path, CLEAN).read_body() == "Ask who is away.\n"


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 20), os.unlink])
def test_the_body_of_a_changed_file_is_refused(tmp_path, change):
    skill = on_disk(tmp_path, CLEAN)
    change(skill.path)
    with pytest.raises(StaleSkillError):
        skill.read_body()


def test_a_huge_file_keeps_its_policy_and_is_not_served(tmp_path):
    skill = on_disk(tmp_path, CLEAN + "é" * MAX_FILE_BYTES)
    assert skill.manifest == POLICY
    assert len(skill.warning_lines) == 1
    with pytest.raises(StaleSkillError, match="over the limit"):
        skill.read_body()
