"""`attach`, `detach` and `doctor` on a Hermes home that the test lays out."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skilld.cli.main import main
from tests.support.daemon import write_skill


@pytest.fixture
def root():
    root = Path.home() / ".hermes"
    (root / "profiles/studio").mkdir(parents=True)
    (root / "config.yaml").write_text("# Mine.\nmodel:\n  api_key: hush\n")
    (root / "config.yaml").chmod(0o640)
    return root


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def conditions(capsys):
    capsys.readouterr()
    main(["doctor", "hermes", "--json"])
    (host,) = json.loads(capsys.readouterr().out)["hosts"]
    return {row["profile"]: row["condition"] for row in host["profiles"]}


def test_attach_covers_every_profile_can_be_repeated_and_detach_leaves_no_trace(root, capsys):
    before = snapshot(root)
    assert main(["attach", "hermes"]) == 0
    assert conditions(capsys) == {"default": "current", "studio": "current"}
    assert (root / "config.yaml").stat().st_mode & 0o777 == 0o640

    attached = snapshot(root)
    main(["attach", "hermes"])
    assert capsys.readouterr().out.count("already attached") == 2
    assert snapshot(root) == attached

    assert main(["detach", "hermes"]) == 0
    assert snapshot(root) == before


def test_a_dry_run_shows_the_change_but_no_secret_and_changes_nothing(root, capsys):
    before = snapshot(root)
    main(["attach", "hermes", "--dry-run"])
    shown = capsys.readouterr().out
    assert "+  enabled: [skilld]" in shown
    assert "hush" not in shown
    assert snapshot(root) == before


def test_named_profiles_are_attached_alone(root, capsys):
    assert main(["attach", "hermes", "--profile", "studoi"]) == 2
    assert "It has: default, studio" in capsys.readouterr().err
    main(["attach", "hermes", "--profile", "studio"])
    assert conditions(capsys) == {"default": "not attached", "studio": "current"}


def test_hermes_home_is_honoured_and_a_missing_one_is_explained(root, capsys, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(root / "elsewhere"))
    assert main(["attach", "hermes"]) == 1
    assert "HERMES_HOME" in capsys.readouterr().err
    monkeypatch.setenv("HERMES_HOME", str(root / "profiles/studio"))
    main(["attach", "hermes"])
    assert conditions(capsys) == {"studio": "current"}
    assert not (root / "plugins").exists()


def test_a_stray_folder_named_default_does_not_take_the_roots_place(root):
    (root / "profiles/default").mkdir()
    assert main(["attach", "hermes"]) == 0
    assert (root / "plugins/skilld").is_dir()
    assert snapshot(root / "profiles/default") == {}


def test_one_bad_configuration_stops_attach_before_any_change(root, capsys):
    (root / "profiles/studio/config.yaml").write_text("model: [\n")
    before = snapshot(root)
    assert main(["attach", "hermes"]) == 2
    assert "studio/config.yaml: not valid YAML" in capsys.readouterr().err
    assert snapshot(root) == before


def test_a_linked_configuration_stays_a_link(root):
    (root / "profiles/studio/config.yaml").symlink_to(root / "config.yaml")
    main(["attach", "hermes"])
    assert (root / "profiles/studio/config.yaml").is_symlink()
    assert (root / "config.yaml").read_text().count("[skilld]") == 1


def test_doctor_finds_an_outdated_and_a_disabled_plugin_and_attach_mends_both(root, capsys):
    main(["attach", "hermes"])
    (root / "plugins/skilld/skilld/hosts/hermes/adapter/turns.py").write_text("# Older.\n")
    (root / "profiles/studio/config.yaml").write_text("plugins: {disabled: [skilld]}\n")
    assert conditions(capsys) == {"default": "outdated", "studio": "disabled"}
    assert main(["doctor", "hermes"]) == 1
    assert "profile default is outdated. Run `skilld attach hermes`" in capsys.readouterr().out
    main(["attach", "hermes"])
    assert set(conditions(capsys).values()) == {"current"}


def test_doctor_notices_a_plugin_that_looks_for_another_socket(root, capsys):
    main(["attach", "hermes", "--socket", str(root / "other.sock")])
    main(["doctor", "hermes"])
    assert f"looks for the daemon at {root}/other.sock" in capsys.readouterr().out


def test_the_installed_plugin_needs_only_the_standard_library(root):
    main(["attach", "hermes"])
    code = (
        "import sys, unittest.mock; sys.path.insert(0, sys.argv[1]); import skilld;"
        "context = unittest.mock.Mock(); skilld.register(context);"
        "print(context.register_middleware.call_count)"
    )
    command = [sys.executable, "-I", "-S", "-c", code, root / "plugins"]
    assert subprocess.check_output(command) == b"2\n"


def test_incident_doctor_fails_where_hermes_isolates_its_plugins(root, capsys):
    (root / "config.yaml").write_text("plugins:\n  isolation: Host\n")
    main(["attach", "hermes"])
    assert "Nothing is governed yet. With `plugins.isolation: host`" in capsys.readouterr().out
    assert conditions(capsys) == {"default": "disabled", "studio": "current"}
    assert main(["doctor", "hermes"]) == 1
    assert "default is disabled. With `plugins.isolation: host`" in capsys.readouterr().out


def test_incident_the_manifest_declares_all_that_the_plugin_registers(root):
    main(["attach", "hermes"])
    code = (
        "import json, sys, unittest.mock; sys.path.insert(0, sys.argv[1]); import skilld;"
        "context = unittest.mock.Mock(); skilld.register(context);"
        "print(json.dumps([(m, k.get('name') or a[0]) for m, a, k in context.method_calls]))"
    )
    registered = json.loads(
        subprocess.check_output([sys.executable, "-Sc", code, root / "plugins"])
    )
    manifest = yaml.safe_load((root / "plugins/skilld/plugin.yaml").read_text())
    keys = {"tool": "provides_tools", "hook": "provides_hooks", "middleware": "provides_middleware"}
    declared = [[f"register_{kind}", name] for kind, key in keys.items() for name in manifest[key]]
    declared.append(["register_command", "skilld"])  # A manifest has no list of commands.
    assert sorted(declared) == sorted(call for call in registered if "register_" in call[0])


def test_doctor_tells_the_hosts_version_and_whether_it_was_run(root, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    for told, expected in [
        ("Hermes Agent v0.19.0 (2026.7.20)", "Hermes Agent 0.19.0, a version that skilld was"),
        ("Hermes Agent v0.30.1.post2 (2027.1.1)", "0.30.1.post2, an untested version"),
        ("no such flag", "Hermes Agent, version unknown"),
    ]:
        (root / "hermes").write_text(f"#!/bin/sh\necho '{told}'\n")
        (root / "hermes").chmod(0o755)
        main(["doctor", "hermes"])
        assert expected in capsys.readouterr().out


def test_attach_and_doctor_say_what_manifests_change(root, capsys):
    for number in range(16):
        write_skill(root / "skills", f"kc-{number:02}", "tier: meta", body="x" * 4 * 2700)
    write_skill(root / "skills", "gbrain", "writes_to: [people/]")
    write_skill(root / "skills", "roster", "writes_to: [roster.json]\ntier: creative")
    write_skill(root / "profiles/studio/skills", "plain")
    for command in (["attach", "hermes", "--dry-run"], ["attach", "hermes"], ["doctor"]):
        main(command)
        told = [line.strip() for line in capsys.readouterr().out.split("\n") if "Manifests" in line]
        assert [line.removeprefix("default: Manifests ").split(", ")[0] for line in told] == [
            "add about 2,700 tokens to each call",
            "leave 15 skills (kc-01",
            "hide 1 skill (roster) from the index.",
            "take locks for 1 skill (roster).",
            "take no lock on the bare folders of 1 skill (gbrain)",
        ]
    main(["doctor", "--json"])
    (host,) = json.loads(capsys.readouterr().out)["hosts"]
    assert [each["added_tokens"] for each in host["manifests"].values()] == [2700, 0]
