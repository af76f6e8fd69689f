import json
import os
import subprocess
import sys

import pytest

from skilld.catalog import scanner
from skilld.catalog.library import MAX_PROJECTS, Library
from skilld.config import Config
from skilld.config.file import parse_config
from skilld.errors import UsageError
from skilld.hosts import rulebook
from skilld.model import Budget, Manifest
from tests.support.daemon import write_skill


def config(text=""):
    return parse_config(text.encode(), "skilld.toml")


def names(catalog):
    return sorted(skill.name for skill in catalog.skills)


def catalog_of(*folders):
    return Library(Config(), folders, rules=rulebook()).catalog("anyone")


def test_incident_an_unquoted_colon_does_not_make_a_skill_vanish(library):
    path = write_skill(library, "bills", "budget:\n  max_tokens: 3000", description="Bills: pay.")
    skill = catalog_of(library).find("bills")
    assert (skill.description, skill.manifest.budget) == ("Bills: pay.", Budget(3000))
    assert [warning.split(": ")[0] for warning in skill.warning_lines] == [f"{path}:3"]


def test_incident_top_level_keys_metadata_strings_and_the_operators_file_give_one_policy(library):
    write_skill(library, "top", "priority: 80\nbudget: {max_tokens: 8000}\nwrites_to: [a/, b/]")
    write_skill(
        library,
        "flat",
        'metadata:\n  skilld.priority: "80"\n  skilld.budget.max_tokens: "8000"\n'
        '  skilld.writes_to: "a/, b/"',
    )
    write_skill(library, "bare")
    override = '[skills.bare]\npriority = 80\nbudget.max_tokens = 8000\nwrites_to = ["a/", "b/"]'
    skills = Library(config(f"lock_root = '~'\n{override}"), [library], rules=rulebook()).skills
    policy = Manifest(80, None, Budget(8000), ("a/", "b/"))
    assert [(skill.manifest, skill.warning_lines) for skill in skills] == [(policy, ())] * 3


def test_only_a_top_level_bare_folder_is_advisory_and_only_until_the_operator_speaks(library):
    forms = "people/, a/b/, .cache/, ./here/, ../up/, ~/own/, /top/, file.json, people/*.md"
    write_skill(library, "top", f"writes_to: [{forms}]")
    write_skill(library, "under", "metadata: {writes_to: people/}")
    write_skill(library, "ours", "writes_to: [a/]\nskilld: {writes_to: [people/]}")

    def advisory(text):
        skills = Library(config(text), [library], rules=rulebook()).skills
        return {skill.name: paths for skill in skills if (paths := skill.manifest.advisory)}

    assert advisory("") == {"top": ("people/", "a/b/", ".cache/")}
    for text in ('lock_root = "~"', 'skills.top.writes_to = ["people/"]'):
        assert advisory(text) == {}


def test_ignore_disregards_a_manifests_fields_but_not_the_operators(library):
    for name in ("kc-a", "kc-b", "kc-c"):
        write_skill(library, name, "tier: meta\npriority: 70\nwrites_to: [people/]")
    text = """
        skills."kc-*".ignore = ["tier", "writes_to"]
        skills.kc-b.tier = "creative"
        skills.kc-c.ignore = []
    """
    a, b, c = (s.manifest for s in Library(config(text), [library], rules=rulebook()).skills)
    assert (a, b) == (Manifest(70), Manifest(70, "creative"))
    assert (c.tier, c.writes_to) == ("meta", ("people/",))
    with pytest.raises(UsageError, match="tier"):
        config('skills.a.ignore = ["teir"]')


def test_each_hermes_profile_has_its_own_catalog(home):
    write_skill(home / ".hermes/skills/ops/deep", "deploy", "priority: 20")
    write_skill(home / ".hermes/profiles/studio/skills", "deploy", "priority: 90")
    write_skill(home / ".hermes/profiles/studio/skills", "paint")
    library = Library(Config(), rules=rulebook())
    assert library.catalog("default").find("deploy").manifest.priority == 20
    assert library.catalog("studio").find("deploy").manifest.priority == 90
    assert library.catalog("default").find("paint") is None
    assert len(library) == 3


def test_hermes_home_may_name_a_profile(tmp_path, monkeypatch):
    write_skill(tmp_path / "skills", "in-root")
    write_skill(tmp_path / "profiles/work/skills", "in-work")
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "profiles/work"))
    library = Library(Config(), rules=rulebook())
    assert names(library.catalog("default")) == ["in-root"]
    assert names(library.catalog("work")) == ["in-work"]


def test_hermes_settings_add_weaker_roots_and_switch_skills_off(home):
    local = write_skill(home / ".hermes/skills", "both")
    external = write_skill(home / "team", "both")
    write_skill(home / ".hermes/extra", "relative")
    off = write_skill(home / "team", "off")
    chat = write_skill(home / "team", "chat", "platforms: [telegram]")
    write_skill(home / "team", "unix", "platforms: [linux, macos]")
    (home / ".hermes/config.yaml").write_text(
        "skills:\n  external_dirs: [~/team, extra, /absent]\n  disabled: 'off'\n"
    )
    catalog = Library(Config(), rules=rulebook()).catalog("default")
    assert names(catalog) == ["both", "relative", "unix"]
    assert catalog.find("both").path == str(local)
    assert {entry.path: entry.absence for entry in catalog.left_out} == {
        str(external): "shadowed",
        str(off): "hidden",
        str(chat): "unloadable",
    }


def test_claude_code_looks_one_level_deep_and_ranks_the_user_above_the_project(home, tmp_path):
    own = write_skill(home / ".claude/skills", "review")
    write_skill(home / ".claude/skills/category", "buried")
    write_skill(tmp_path / ".claude/skills", "review")
    write_skill(tmp_path / ".claude/skills", "release")
    write_skill(tmp_path / ".agents/skills", "shared")
    (tmp_path / ".git").mkdir()
    library = Library(Config(), rules=rulebook())
    catalog = library.catalog("claude-code", str(tmp_path / "src/deep"))
    assert names(catalog) == ["release", "review"]
    assert catalog.find("review").path == str(own)
    assert names(library.catalog("claude-code")) == ["review"]


def test_a_claude_code_plugins_skill_answers_to_both_its_names(home):
    own = write_skill(home / ".claude/skills", "lint")
    bundled = write_skill(home / "kit/skills", "lint")
    write_skill(home / "kit/skills", "ship")
    installs = {"plugins": {"kit@market": [{"installPath": str(home / "kit")}]}}
    (home / ".claude/plugins").mkdir()
    (home / ".claude/plugins/installed_plugins.json").write_text(json.dumps(installs))
    (home / ".claude/settings.json").write_text('{"enabledPlugins": {"kit@market": true}}')
    catalog = Library(Config(), rules=rulebook()).catalog("claude-code")
    assert (catalog.find("lint").path, catalog.find("kit:lint").path) == (str(own), str(bundled))
    assert catalog.find("ship") is catalog.find("kit:ship") is not None


def test_incident_two_plugins_skills_of_one_name_are_two_skills(home):
    installs = {}
    for plugin, calls in (("one", 3), ("two", 7)):
        write_skill(home / plugin / "skills", "review", f"budget: {{max_model_calls: {calls}}}")
        write_skill(home / plugin / "skills", "ship", "depends_on: [review]")
        installs[f"{plugin}@market"] = [{"installPath": str(home / plugin)}]
    (home / ".claude/plugins").mkdir(parents=True)
    (home / ".claude/plugins/installed_plugins.json").write_text(json.dumps({"plugins": installs}))
    enabled = {"enabledPlugins": dict.fromkeys(installs, True)}
    (home / ".claude/settings.json").write_text(json.dumps(enabled))
    settings = config('[skills.review]\npriority = 80\n[skills."two:review"]\npriority = 90')
    catalog = Library(settings, rules=rulebook()).catalog("claude-code")
    one, two, ship = (catalog.policy(n, Manifest) for n in ("one:review", "two:review", "two:ship"))
    assert one[:2] == ("one:review", Manifest(80, budget=Budget(max_model_calls=3)))
    assert two[:2] == ("two:review", Manifest(90, budget=Budget(max_model_calls=7)))
    assert ship.manifest.depends_on == ("two:review",)


def test_incident_hermes_finds_skills_in_its_create_dir_and_in_trusted_projects(home):
    for name in ("trusted", "strange"):
        (home / name / ".git").mkdir(parents=True)
        write_skill(home / name / ".agents/skills", "shared")
        write_skill(home / name / ".hermes/skills", "deploy", "priority: 90")
    write_skill(home / ".hermes/skills", "deploy", "priority: 20")
    write_skill(home / ".hermes/skills/.curator_backups", "old")
    for name in ("made", "off", "hermes-agent"):
        write_skill(home / ".hermes/new", name)
    settings = "skills:\n  create_dir: new\n  trusted_project_dirs: [~/trusted]\n"
    settings += """  disabled: '["off", "hermes-agent"]'\n"""

    def seen(project, settings):
        (home / ".hermes/config.yaml").write_text(settings)
        catalog = Library(Config(), rules=rulebook()).catalog("default", f"{home}/{project}/src")
        return names(catalog), catalog.find("deploy").manifest.priority

    own = ["deploy", "hermes-agent", "made"]
    assert seen("trusted", settings) == ([*own, "shared"], 90)
    assert seen("strange", settings) == (own, 20)
    assert seen("trusted", settings + "  project_discovery: false\n") == (own, 20)


def test_in_harnez_the_first_valid_name_wins_and_the_project_comes_first(home, tmp_path):
    write_skill(tmp_path / ".harness/skills", "plan", "id: other")
    winner = write_skill(tmp_path / ".agents/skills", "plan")
    write_skill(home / ".harness/skills", "plan")
    write_skill(home / ".agents/skills", "folder").write_text("---\nid: x\ndescription: X.\n---\n")
    catalog = Library(Config(), rules=rulebook()).catalog("harnez", str(tmp_path))
    assert names(catalog) == ["plan", "x"]
    assert catalog.find("plan").path == str(winner)


def test_other_profiles_and_scripts_find_the_shared_folders(home, tmp_path):
    write_skill(home / ".hermes/skills", "native")
    write_skill(home / ".agents/skills", "backup", "depends_on: [backup]")
    project = write_skill(tmp_path / ".agents/skills", "backup")
    library = Library(Config(), rules=rulebook())
    assert names(library.catalog("nightly")) == ["backup"]
    assert names(library.catalog("default")) == ["native"]
    assert library.catalog("default").policy("backup", lambda _: Manifest()).cycle == (
        "backup",
        "backup",
    )
    assert library.catalog("default", str(tmp_path)).find("backup").path == str(project)


def test_named_folders_replace_discovery_for_every_profile(home, library):
    write_skill(home / ".claude/skills", "ignored")
    write_skill(library, "given")
    found = Library(Config(), [library], rules=rulebook())
    assert found.catalog("claude-code", str(home)) is found.catalog("default")
    assert names(found.catalog("default")) == ["given"]


def test_a_skill_answers_to_each_name_that_a_host_accepts(library):
    path = write_skill(library / "ops", "ci")
    path.write_text("---\nname: Build_Helper (v2)\n---\n")
    catalog = catalog_of(library)
    for name in ("Build_Helper (v2)", "ci", "ops/ci", "ops:ci", "build-helper-v2"):
        assert catalog.find(name).path == str(path)
    assert catalog.find("../ops/ci") is catalog.find("") is None


def test_a_name_beats_another_skills_folder(library):
    write_skill(library / "a", "test").write_text("---\nname: unit\n---\n")
    named = write_skill(library / "b", "folder")
    named.write_text("---\nname: test\n---\n")
    assert catalog_of(library).find("test").path == str(named)


def test_archives_and_support_folders_are_passed_over_but_a_skill_may_hold_another(library):
    write_skill(library, "outer")
    for folder in (".archive", "node_modules", "outer/references", "outer", ".mine", "scripts"):
        write_skill(library / folder, "in-" + folder.strip(".").replace("/", "-"))
    assert names(catalog_of(library)) == ["in-mine", "in-outer", "in-scripts", "outer"]


def test_links_are_followed_once_and_add_a_name(library, tmp_path):
    real = write_skill(library / "z", "real")
    write_skill(tmp_path / "elsewhere", "linked")
    (library / "alias").symlink_to(real.parent)
    (library / "away").symlink_to(tmp_path / "elsewhere")
    (library / "z/loop").symlink_to(library)
    (library / "knot").symlink_to(library / "knot")
    catalog = catalog_of(library)
    assert names(catalog) == ["linked", "real"]
    assert catalog.find("alias").name == catalog.find("z/real").name == "real"


def test_one_bad_file_never_hides_another_and_each_is_named(library):
    write_skill(library, "good")
    bad = [library / name / "SKILL.md" for name in ("dangling", "folder", "pipe")]
    bad.append(library / "lower/skill.md")
    for path in bad:
        path.parent.mkdir()
    bad[0].symlink_to("nowhere")
    bad[1].mkdir()
    os.mkfifo(bad[2])
    bad[3].write_text("---\nname: lower\n---\n")
    catalog = catalog_of(library)
    assert names(catalog) == ["good"]
    assert {entry.path for entry in catalog.left_out} == set(map(str, bad))


def test_a_skill_whose_dependencies_reach_a_cycle_is_given_the_chain(library):
    graph = {"a": "b", "b": "c, bash", "c": "a", "user": "b", "top": "l, r", "l": "z", "r": "z"}
    for name, targets in {**graph, "z": "missing", "bash": "bash"}.items():
        write_skill(library, name, f"depends_on: {targets}")
    catalog = catalog_of(library)
    assert catalog.policy("b", lambda _: Manifest()).cycle == ("b", "c", "a", "b")
    assert catalog.policy("user", lambda _: Manifest()).cycle == ("a", "b", "c", "a")
    assert [
        catalog.policy(name, lambda _: Manifest()).cycle for name in ("top", "z", "bash", "absent")
    ] == [None] * 4


def test_a_dependency_is_a_skill_a_tool_or_unknown(library):
    write_skill(library, "notes")
    write_skill(library, "release", "depends_on: [Bash, notes, mystery, read_file]")
    catalog = catalog_of(library)
    release = catalog.find("release")
    assert catalog.dependencies(release) == (catalog.find("notes"),)
    assert catalog.required_tools(release) == ("Bash", "read_file")
    assert catalog.unknown_dependencies(release) == ("mystery",)


def test_a_library_without_chains_does_not_import_networkx(library):
    write_skill(library, "leaf")
    write_skill(library, "user", "depends_on: [leaf, bash]")
    program = (
        "import sys; from skilld.catalog.library import Library; from skilld.config import Config;"
        "from skilld.hosts import rulebook;"
        "print(len(Library(Config(), sys.argv[1:], rules=rulebook())), 'networkx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, library]) == b"2 False\n"


@pytest.mark.parametrize("settle_ns", [0, scanner.SETTLE_NS])
def test_a_refresh_picks_up_edits_and_reuses_the_rest(library, monkeypatch, settle_ns):
    monkeypatch.setattr(scanner, "SETTLE_NS", settle_ns)
    write_skill(library, "kept")
    write_skill(library, "edited", "priority: 20")
    removed = write_skill(library, "removed")
    before = Library(Config(), [library], rules=rulebook())
    assert before.refreshed(Config()).catalog("default") is before.catalog("default")
    write_skill(library, "edited", "priority: 100")
    write_skill(library, "added")
    removed.unlink()
    catalog = before.refreshed(Config()).catalog("default")
    assert names(catalog) == ["added", "edited", "kept"]
    assert catalog.find("edited").manifest.priority == 100
    assert catalog.find("kept") is before.catalog("default").find("kept")
    assert before.catalog("default").find("edited").manifest.priority == 20


def test_an_edit_that_keeps_size_and_time_is_seen(library):
    path = write_skill(library, "quick", "priority: 20")
    before, times = Library(Config(), [library], rules=rulebook()), path.stat()
    write_skill(library, "quick", "priority: 90")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert before.refreshed(Config()).skills[0].manifest.priority == 90


def test_a_refresh_applies_a_new_configuration_and_can_take_it_back(library):
    write_skill(library, "blog-post", "priority: 20")
    overridden = Library(Config(), [library], rules=rulebook()).refreshed(
        config('[skills."blog-*"]\npriority = 90')
    )
    assert overridden.skills[0].manifest.priority == 90
    assert overridden.refreshed(Config()).skills[0].manifest.priority == 20


def test_a_refresh_finds_new_profiles_and_changes_in_projects_that_were_asked_for(home, tmp_path):
    library = Library(Config(), rules=rulebook())
    assert names(library.catalog("claude-code", str(tmp_path))) == []
    write_skill(tmp_path / ".claude/skills", "local")
    library = library.refreshed(Config())
    assert names(library.catalog("claude-code", str(tmp_path))) == ["local"]
    write_skill(home / ".hermes/profiles/new/skills", "fresh")
    assert names(library.refreshed(Config()).catalog("new")) == ["fresh"]


def test_a_look_reads_one_profile_and_finds_it_if_it_is_new(home):
    profiles = home / ".hermes/profiles"
    write_skill(profiles / "old/skills", "first")
    library = Library(Config(), rules=rulebook())
    write_skill(profiles / "old/skills", "second")
    write_skill(profiles / "new/skills", "fresh")
    scope, scans = library.scope_of("new", None, None), library.new_scans()
    look = library.look(scope, scans)
    assert [root.path for root in scans.done] == [str(profiles / "new/skills")]
    assert names(library.known(scope)) == []
    assert library.keep(scope, look)
    assert (names(library.known(scope)), len(library)) == (["fresh"], 2)
    assert not library.keep(scope, library.look(scope, library.new_scans()))


def test_only_the_latest_projects_are_remembered(home, tmp_path):
    (home / ".hermes").mkdir()
    write_skill(tmp_path / ".claude/skills", "local")
    library = Library(Config(), rules=rulebook())
    first = library.catalog("claude-code", str(tmp_path))
    assert library.catalog("claude-code", str(tmp_path)) is first
    for number in range(MAX_PROJECTS):
        library.catalog("default", str(home / f"absent\0{number}"))
    again = library.catalog("claude-code", str(tmp_path))
    assert again is not first
    assert names(again) == ["local"]
