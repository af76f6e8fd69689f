import json
import os
import shutil

import pytest

from skilld.catalog.audit import wording
from tests.support.daemon import write_skill

LATE = "Turns a pile of receipts into a tidy monthly table. Use when filing a travel refund."


def codes(done):
    found = {}
    for finding in done.json["findings"]:
        found.setdefault(finding["name"], []).append(finding["code"])
    return found


def statuses(done):
    return {skill["path"]: skill["status"] for skill in done.json["skills"]}


@pytest.mark.parametrize("letter", ["a", "技"])
def test_sixty_characters_fit_and_sixty_one_become_fifty_seven_and_dots(cli, library, letter):
    write_skill(library, "fits", description=letter * 60)
    assert cli("audit", library).status == 0
    path = write_skill(library, "long", description=letter * 61)
    done = cli("audit", library, "--json")
    assert (done.status, done.json["scanned"]) == (1, 2)
    shown = letter * 57 + "..."
    assert done.json["over"] == [{"name": "long", "path": str(path), "chars": 61, "shown": shown}]


def test_strict_counts_every_finding(cli, library):
    write_skill(library, "fine")
    assert cli("audit", library, "--strict").status == 0
    write_skill(library, "terse", description="No full stop")
    assert (cli("audit", library).status, cli("audit", library, "--strict").status) == (0, 1)


@pytest.mark.parametrize(
    ("description", "frontmatter", "expected"),
    [
        ("Reads logs, e.g. Nginx's, with Node.js 2.1.", "", []),
        ("整理每月的收据。", "", []),
        (LATE, "", ["lost-trigger", "overflow", "many-sentences"]),
        ("Use when filing claims, " + "and so on " * 5 + "for ever.", "", ["overflow"]),
        ("", "", ["no-description"]),
        ("Sorts. Files.", "", ["many-sentences"]),
        ("Sorts receipts", "", ["no-full-stop"]),
        ("An Expense Claim helper.", "", ["repeats-name"]),
        ("A powerful sorter.", "", ["marketing"]),
        ("Receipts: sorts them.", "", ["unreadable-yaml"]),
        (">\n  Sorts.", "hint: [a] [b]", ["misread-description", "unreadable-yaml"]),
        ("Sorts.", "depends_on: [bash, mystery]", ["unknown-dependency"]),
        ("Sorts.", "depends_on: [expense-claim]", ["dependency-cycle"]),
        ("Sorts.", "budget: {max_tokens: 3}", ["body-over-budget"]),
        ("Sorts.", "budget: {max_tokens: 4}", []),
        ("Sorts.", "priority: high", ["manifest"]),
        ("Sorts.", "tier: meta\nwrites_to: [out/]", ["always-loaded"]),
        ("Sorts.", "tier: platform", ["manifest"]),
        ("Sorts.", "platforms: [telegram]", ["never-loads"]),
        ("Sorts.", "platforms: [windows]", []),
    ],
)
def test_each_flaw_is_flagged_and_nothing_else(cli, library, description, frontmatter, expected):
    write_skill(library, "expense-claim", frontmatter, description=description)
    assert codes(cli("audit", library, "--json")).get("expense-claim", []) == expected


def test_lines_that_the_cut_makes_identical_are_flagged(cli, library):
    stem = "Converts a scanned paper document from the office inbox into "
    for name, ending in {"a": "text.", "b": "a table."}.items():
        write_skill(library, name, description=stem + ending)
    write_skill(library, "c", description="Also " + stem + "text.")
    assert codes(cli("audit", library, "--json")) == {
        "a": ["identical-line", "overflow"],
        "b": ["identical-line", "overflow"],
        "c": ["overflow"],
    }


def test_a_name_that_fits_a_second_skill_folder_or_loose_file_is_ambiguous(cli, library):
    for number, folder in enumerate(["a/twin", "b/twin", "c/test", "d/test", "e/notes", "f/safe"]):
        write_skill(library / folder[0], folder[2:], description=f"Does job {number}.")
    (library / "d/test/SKILL.md").write_text("---\nname: unit\ndescription: Checks.\n---\n")
    (library / "a/notes.md").touch()
    (library / "a/twin/references").mkdir()
    (library / "a/twin/references/safe.md").touch()
    assert codes(cli("audit", library, "--json")) == {
        "twin": ["ambiguous-name"] * 2,
        "test": ["ambiguous-name"],
        "notes": ["ambiguous-name"],
    }


@pytest.mark.parametrize(
    ("description", "suggested"),
    [
        (LATE, "Use when filing a travel refund."),
        ("Long. Use this skill when the user wants to plan a trip.", "Use to plan a trip."),
        (
            "Long. Use when naming files, sorting folders, or emptying a very full inbox.",
            "Use when naming files or sorting folders.",
        ),
        ("Long. Use when " + "very " * 20 + "late.", None),
        ("Has no trigger, and is of use to nobody.", None),
    ],
)
def test_a_trigger_is_lifted_out_only_where_it_stands_alone(description, suggested):
    assert wording.suggestion(description, 60) == suggested


def test_the_text_has_a_summary_and_then_the_worst_first(cli, home):
    write_skill(home, "claim", description=LATE)
    write_skill(home, "fine")
    write_skill(home, "mute", description="")
    assert cli("audit", ".").out.splitlines() == [
        "3 skills by the rules of Hermes: 1 description overflows 60 characters.",
        "2 listed, 1 cut.",
        "",
        "      1  no-description",
        "      1  lost-trigger",
        "      1  overflow",
        "      1  on style, which --style shows",
        "",
        "mute/SKILL.md (listed)",
        "  - mute",
        "    no-description: nothing says when to use it",
        "",
        "claim/SKILL.md (cut)",
        "  - claim: Turns a pile of receipts into a tidy monthly table. Use w...",
        "    lost-trigger: the model never sees `Use when filing a travel refund.`, "
        "which starts at character 53",
        "    overflow: 84 characters, of which 60 fit",
        "    try: Use when filing a travel refund.",
        "",
        "1 more not shown; --all shows every skill.",
    ]
    assert "  - fine: Does work." in cli("audit", ".", "--all").out


def test_incident_every_skill_found_is_listed_or_named_with_the_reason(cli, home):
    root = home / ".hermes/skills"
    expected = {
        write_skill(root, "fine"): "listed",
        write_skill(root, "long", description=LATE): "cut",
        write_skill(root, "off"): "hidden",
        write_skill(root / ".archive", "old"): "hidden",
        write_skill(root / "fine/templates", "example"): "hidden",
        write_skill(home / "team", "fine"): "shadowed",
        write_skill(root, "chat", "platforms: [telegram]"): "unloadable",
        write_skill(root, "wide"): "unloadable",
        write_skill(root, "lower").rename(root / "lower/skill.md"): "unloadable",
    }
    (root / "wide/SKILL.md").write_text("---\nname: wide\n---\n", encoding="utf-16")
    (home / ".hermes/config.yaml").write_text("skills: {external_dirs: ~/team, disabled: ['off']}")
    done = cli("audit", "--json")
    assert statuses(done) == {str(path): status for path, status in expected.items()}
    assert all(s["reason"] for s in done.json["skills"] if s["status"] not in ("listed", "cut"))
    text = cli("audit", "--all").out
    assert all(f"{path.relative_to(home)} ({status})" in text for path, status in expected.items())


def test_incident_new_skills_do_not_push_one_out_of_the_listing_unnoticed(cli, home):
    root = home / ".claude/skills"
    words = ("audit", "--host", "claude-code", "--index-chars", 1000, "--json", "--strict")
    write_skill(root, "working", description="w" * 300)
    assert cli(*words).status == 0
    for letter in "abc":
        write_skill(root, letter, description=letter * 300)
    done = cli(*words)
    assert (done.status, codes(done)) == (1, {"working": ["crowded-out"]})


def test_every_profile_is_audited_unless_one_is_named(cli, home):
    write_skill(home / ".hermes/skills", "fine")
    write_skill(home / ".hermes/profiles/studio/skills", "long", description=LATE)
    done = cli("audit", "--json")
    assert [s["profiles"] for s in done.json["skills"]] == [["studio"], ["default"]]
    assert (done.status, cli("audit", "--profile", "default").status) == (1, 0)


def test_claude_code_counts_when_to_use_and_misses_category_folders(cli, library):
    write_skill(library, "fits", description="a" * 1536)
    write_skill(library, "long", "when_to_use: " + "b" * 600, description="c" * 1000)
    manual = write_skill(library, "manual", "disable-model-invocation: true")
    write_skill(library / "category", "buried")
    done = cli("audit", library, "--host", "claude-code", "--json")
    assert codes(done) == {"buried": ["never-loads"], "long": ["overflow"]}
    assert statuses(done)[str(manual)] == "hidden"


def test_harnez_refuses_what_breaks_its_rules_and_a_refused_skill_shadows_nothing(
    cli, home, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    expected = {
        write_skill(tmp_path / ".harness/skills", "a", "id: other"): "unloadable",
        write_skill(tmp_path / ".agents/skills", "a", "id: a"): "listed",
        write_skill(home / ".harness/skills", "a"): "shadowed",
        write_skill(home / ".agents/skills", "b", description="b" * 2001): "unloadable",
        write_skill(home / ".agents/skills", "c", f"tags: {'t' * 101}"): "unloadable",
        write_skill(home / ".agents/skills/deep", "d"): "unloadable",
    }
    done = cli("audit", "--host", "harnez", "--json")
    assert statuses(done) == {str(path): status for path, status in expected.items()}


def test_the_specification_wants_skillds_fields_flat_under_metadata(cli, library):
    write_skill(library, "flat", 'metadata:\n  skilld.priority: "80"', description="a" * 1024)
    write_skill(library, "top", "priority: 80", description="Top.")
    write_skill(library, "nested", "metadata: {skilld: {priority: 80}}", description="Nested.")
    write_skill(library, "Bad--Name", description="b" * 1025, body="line\n" * 501)
    assert codes(cli("audit", library, "--host", "spec", "--json")) == {
        "top": ["invalid"],
        "nested": ["invalid"],
        "Bad--Name": ["invalid", "overflow", "long-body"],
    }


@pytest.mark.parametrize("host", ["hermes", "claude-code", "harnez", "spec"])
def test_a_single_file_can_be_audited(cli, library, host):
    done = cli("audit", write_skill(library, "one"), "--host", host, "--json", "--strict")
    assert (done.status, done.json["scanned"]) == (0, 1)


def test_a_baseline_accepts_old_findings_from_any_checkout_and_no_new_ones(cli, library, home):
    write_skill(library, "old", description=LATE)
    done = cli("audit", library, "--write-baseline", "accepted.json")
    assert (done.status, done.err) == (0, "Wrote accepted.json.\n")
    assert "0 descriptions overflow 60 characters, beyond the baseline." in done.out
    checkout = shutil.move(library, home / "elsewhere")
    words = ("audit", checkout, "--baseline", "accepted.json", "--strict", "--json")
    done = cli(*words)
    assert (done.status, done.json["over"], done.json["accepted"]) == (0, [], 3)
    write_skill(checkout, "new", description="n" * 61)
    write_skill(checkout, "old", description="Really. " + LATE)
    assert [entry["name"] for entry in cli(*words).json["over"]] == ["old", "new"]


def test_a_new_baseline_follows_the_umask_and_a_rewritten_one_keeps_its_mode(cli, library, home):
    write_skill(library, "old", description=LATE)
    (home / "plain").touch()
    baseline = home / "accepted.json"
    cli("audit", library, "--write-baseline", baseline)
    assert baseline.stat().st_mode == (home / "plain").stat().st_mode
    baseline.chmod(0o660)
    cli("audit", library, "--write-baseline", baseline)
    assert baseline.stat().st_mode & 0o777 == 0o660


def test_a_baseline_that_cannot_be_written_leaves_no_draft(cli, library, home, monkeypatch):
    def replace(*_):
        raise OSError(28, "No space left on device")

    write_skill(library, "old", description=LATE)
    monkeypatch.setattr(os, "replace", replace)
    assert cli("audit", library, "--write-baseline", "accepted.json").status == 1
    assert not [name for name in os.listdir(home) if "accepted" in name]


def test_a_baseline_entry_without_a_digest_outlives_edits(cli, library, home):
    write_skill(library, "old", description=LATE)
    accepted = {"version": 1, "accepted": [{"name": "old", "code": "overflow"}]}
    (home / "accepted.json").write_text(json.dumps(accepted), encoding="utf-16")
    assert cli("audit", library, "--baseline", "accepted.json").status == 0


@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
@pytest.mark.parametrize("text", ["# Notes", '{"version": 2, "accepted": []}'])
def test_a_file_that_is_no_baseline_is_refused_and_kept(cli, library, home, flag, text):
    (home / "other").write_text(text)
    done = cli("audit", library, flag, "other")
    assert (done.status, (home / "other").read_text()) == (2, text)
    assert "other: not a baseline" in done.err
