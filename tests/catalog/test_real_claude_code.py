"""The audit's predictions, held against what Claude Code sends to a model."""

import json
import subprocess
import sys

import pytest

from tests.support.claude_code import ClaudeCode
from tests.support.daemon import write_skill
from tests.support.model_server import ModelServer, text_of

pytestmark = pytest.mark.integration

FILES = [
    f"---\ndescription: {'a' * 1536}\n---\n",
    f"---\ndescription: {'b' * 1537}\n---\n",
    "---\ndescription: Sorts.\nwhen_to_use: On Fridays.\n---\n",
    "---\nname: Another Name\ndescription: Renamed.\n---\n",
    "---\ndescription: Bills: pay them.\n---\n",
    "---\ndescription: Survives.\nhint: [a] [b]\n---\n",
    "---\ndescription: >\n  Lost to a later line.\nhint: [a] [b]\n---\n",
    "---\ndescription: |\n  Two\n  lines.\n---\n",
    "---\r\ndescription: From Windows.\r\n---\r\n",
    "\ufeff---\ndescription: Marked.\n---\n",
    "\n---\ndescription: After a blank.\n---\n",
    "# A title\n",
    "c" * 101 + "\n",
    "---\ndescription: Manual.\ndisable-model-invocation: true\n---\n",
]


def listing(sandbox):
    """The lines that name this test's skills."""
    with ModelServer() as model:
        ClaudeCode(sandbox, model).ask("Hello.")
    told = "\n".join(text_of(message["content"]) for message in model.calls[-1].messages)
    return {line for line in told.split("\n") if line.startswith("- mine-")}


def predicted(sandbox):
    skills = json.loads(sandbox.cli("audit", "--host", "claude-code", "--json").stdout)["skills"]
    offered = (skill for skill in skills if skill["status"] in ("listed", "cut"))
    return {f"- {skill['name']}: {skill['shown']}".removesuffix(": ") for skill in offered}


def test_the_shown_lines_are_those_of_claude_codes_listing(sandbox):
    root = sandbox.home / ".claude/skills"
    for number, text in enumerate(FILES):
        write_skill(root, f"mine-{number}").write_bytes(f"{text}The body.\n".encode())
    write_skill(root / "category", "mine-buried")
    overrides = {"mine-a": "off", "mine-b": "name-only", "mine-c": "user-invocable-only"}
    for name in overrides:
        write_skill(root, name)
    (root.parent / "settings.json").write_text(json.dumps({"skillOverrides": overrides}))
    sent = listing(sandbox)
    assert len(sent) == len(FILES)
    assert predicted(sandbox) == sent


def test_the_descriptions_crowded_out_are_those_predicted_within_two(sandbox):
    for number in range(120):
        write_skill(sandbox.home / ".claude/skills", f"mine-{number:03}", description="d" * 300)
    sent = listing(sandbox)
    assert 20 < sum(":" not in line for line in sent) < 100
    assert len(sent - predicted(sandbox)) <= 2


def lay_out_plugins(market):
    """Returns the marketplace's entries. Every name has `mine-`, and differs from its folder."""

    def plugin(name, manifest, *skills, entry=None):
        folder = market / name
        (folder / ".claude-plugin").mkdir(parents=True)
        if manifest is not None:
            (folder / ".claude-plugin/plugin.json").write_text(
                json.dumps({"name": name} | manifest)
            )
        for skill in skills:
            (folder / skill).mkdir(parents=True, exist_ok=True)
            text = f"---\nname: named-{(folder / skill).name}\ndescription: Helps.\n---\nBody.\n"
            (folder / skill / "SKILL.md").write_text(text)
        return {"name": name, "source": f"./{name}", **(entry or {})}

    listed = {"strict": False, "skills": ["./skills/a"]}
    top = {"name": "mine-top", "source": "./", "strict": False, "skills": ["./skills/chosen"]}
    for name in ("chosen", "other"):
        write_skill(market / "skills", name)
    return [
        top,
        plugin("mine-one", {}, "skills/review"),
        plugin("mine-two", {"name": "mine-renamed"}, "skills/review"),
        plugin("mine-paths", {"skills": ["./more", "./x/lone"]}, "skills/a", "more/b", "x/lone"),
        plugin("mine-path", {"skills": "./more/"}, "more/b", "more/deep/c"),
        plugin("mine-single", {}, "."),
        plugin("mine-dot", {"skills": ["./"]}, ".", "inner"),
        plugin("mine-both", {}, ".", "skills/a"),
        plugin("mine-entry", None, "skills/a", "skills/b", entry=listed),
        *(
            plugin(f"mine-{name}", {}, "skills/a")
            for name in ("here", "foreign", "away", "off", "unset")
        ),
    ]


def test_incident_the_catalog_of_plugins_equals_claude_codes_own_list(sandbox):
    market, elsewhere = sandbox.folder / "market", sandbox.folder / "elsewhere"
    elsewhere.mkdir()
    entries = lay_out_plugins(market)
    (market / ".claude-plugin").mkdir()
    listed = {"name": "market", "owner": {"name": "Me"}, "plugins": entries}
    (market / ".claude-plugin/marketplace.json").write_text(json.dumps(listed))
    with ModelServer() as model:
        host = ClaudeCode(sandbox, model)

        def plugin(*words, cwd=host.workdir):
            subprocess.run([host.binary, "plugin", *words], env=host.env, cwd=cwd, check=True)

        plugin("marketplace", "add", market)
        projects = {"mine-here": host.workdir, "mine-foreign": elsewhere, "mine-away": elsewhere}
        for name in (entry["name"] for entry in entries):
            scope = "project" if name in projects else "user"
            plugin("install", f"{name}@market", "-s", scope, cwd=projects.get(name, host.workdir))
        enabled = json.loads((host.root / "settings.json").read_text())["enabledPlugins"]
        del enabled["mine-unset@market"]
        host.settings(enabledPlugins=enabled | {"mine-off@market": False, "mine-away@market": True})
    sent = {line.removeprefix("- ").split()[0].rstrip(":") for line in listing(sandbox)}
    command = [sys.executable, "-m", "skilld", "skills", "--json"]
    ours = json.loads(subprocess.check_output(command, env=sandbox.env, cwd=host.workdir))
    assert {"mine-one:review", "mine-here:a"} <= sent
    assert {skill["name"] for skill in ours} == sent
