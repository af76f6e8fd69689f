"""Where OpenClaw finds each agent's skills, and how it lists them."""

import html
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from skilld.catalog import frontmatter, yaml_tree
from skilld.catalog.discovery import Absence
from skilld.catalog.roots import SHARED_FOLDER, Root, Roots
from skilld.catalog.rules import Line, Listing, Rules
from skilld.catalog.skill import Skill, read_bytes
from skilld.hosts.openclaw.declaration import DECLARATION
from skilld.hosts.openclaw.settings import Json, read_settings, table, texts
from skilld.tokens import estimate_tokens

_ENTRY = """\
  <skill>
    <name>{}</name>
    <description>{}</description>
    <location>{}</location>
  </skill>
"""


class _OpenClaw(Rules):
    host = DECLARATION.name
    title = DECLARATION.title
    max_depth = 6
    looks_within_skills = False
    index_chars = 18_000

    def roots(self) -> dict[str, Roots]:
        if not DECLARATION.home.path().is_dir():
            return {}
        settings = read_settings()
        return {name: self._roots_of(name, settings) for name in _agents(settings)}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        """A session that works outside its agent's workspace gets that folder's skills last."""
        own = roots[0]
        paths = (os.path.join(workdir, folder) for folder in ("skills", SHARED_FOLDER))
        return (*roots, *(Root(p, self, disabled=own.disabled, allowed=own.allowed) for p in paths))

    def refusal(self, skill: Skill) -> tuple[str, Absence] | None:
        if not skill.description:
            return "it has no description", "unloadable"
        # The gateway's PATH may not be ours, so a skill of the user's stays governed.
        if any(skill.path.startswith(f"{folder}/") for folder in _bundled()):
            with suppress(OSError):
                if unmet := _unmet(read_bytes(skill.path)):
                    return f"needs {unmet}", "hidden"
        return None

    def line(self, root: Root, skill: Skill) -> Line:
        entry = _ENTRY.format(*map(html.escape, (skill.name, skill.description, skill.path)))
        return super().line(root, skill)._replace(tokens=estimate_tokens(entry))

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        unmet = _unmet(data)
        return Listing(skill.name, skill.description, skill.description, unmet and f"with {unmet}")

    def _roots_of(self, name: str, settings: Json) -> Roots:
        home, agent = DECLARATION.home.path(), _agents(settings)[name]
        workspace = _workspace(name, settings)
        is_usual = home == Path(DECLARATION.home.default).expanduser()
        folders = [
            f"{workspace}/skills",
            f"{workspace}/{SHARED_FOLDER}",
            *([f"~/{SHARED_FOLDER}"] if is_usual else []),
            f"{home}/skills",
            f"{agent.get('agentDir') or home / 'agents' / name / 'agent'}/workshop-skills",
            *_bundled(),
            *texts(table(settings, "skills", "load").get("extraDirs")),
        ]
        entries = table(settings, "skills", "entries")
        disabled = frozenset(key for key in entries if table(entries, key).get("enabled") is False)
        listed = agent.get("skills", table(settings, "agents", "defaults").get("skills"))
        allowed = frozenset(texts(listed)) if isinstance(listed, list) else None
        paths = (os.path.abspath(os.path.expanduser(f.replace("\0", ""))) for f in folders)
        return tuple(
            Root(p, self, disabled=disabled, allowed=allowed) for p in dict.fromkeys(paths)
        )


def _agents(settings: Json) -> dict[str, Json]:
    """By id. Older settings have a `list` in place of `entries`."""
    agents = table(settings, "agents")
    listed = agents["list"] if isinstance(agents.get("list"), list) else []
    entries = table(agents, "entries") or {str(table(each).get("id")): each for each in listed}
    return {name.lower(): table(entries, name) for name in entries} or {"main": {}}


def _workspace(name: str, settings: Json) -> str:
    home, agents = DECLARATION.home.path(), _agents(settings)
    if own := agents[name].get("workspace"):
        return str(own)
    shared = table(settings, "agents", "defaults").get("workspace")
    if len(agents) == 1 or agents[name].get("default"):
        return str(shared or os.environ.get("OPENCLAW_WORKSPACE_DIR") or home / "workspace")
    return f"{shared}/{name}" if shared else f"{home}/workspace-{name}"


def _bundled() -> list[str]:
    """The folder of the skills that came with the program, if that is on the PATH."""
    program = shutil.which(DECLARATION.program)
    return [str(Path(program).resolve().with_name("skills"))] if program else []


def _unmet(data: bytes) -> str | None:
    """The first thing that `metadata.openclaw` asks for and that is not to be seen from here."""
    try:
        fields = yaml_tree.parse(frontmatter.split(data.decode(errors="replace"), [])[0] or "")
    except yaml_tree.YamlError:
        return None

    def gate(*keys: str) -> list[str]:
        value: yaml_tree.Value | None = fields
        for key in ("metadata", "openclaw", *keys):
            value = value.get(key) if isinstance(value, yaml_tree.Pairs) else None
        items = value.items if isinstance(value, yaml_tree.Items) else [value]
        return [item.text for item in items if isinstance(item, yaml_tree.Text)]

    if (systems := gate("os")) and sys.platform not in systems:
        return " or ".join(systems)
    if gate("always") == ["true"]:
        return None
    choices = [*([name] for name in gate("requires", "bins")), gate("requires", "anyBins")]
    unmet = [" or ".join(each) for each in choices if each and not any(map(shutil.which, each))]
    unmet += [name for name in gate("requires", "env") if not os.environ.get(name)]
    for setting in gate("requires", "config"):
        *above, key = setting.split(".")
        if not table(read_settings(), *above).get(key):
            unmet.append(setting)
    return next(iter(unmet), None)


RULES = _OpenClaw()
