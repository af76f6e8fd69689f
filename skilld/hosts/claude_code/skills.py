"""Where Claude Code finds skills, and how it lists them."""

import json
import os
import re
from contextlib import suppress

from msgspec import structs

from skilld.catalog import frontmatter, yaml_tree
from skilld.catalog.audit.listing import manual_reason, misread, text_of
from skilld.catalog.roots import Root, Roots, project_folders
from skilld.catalog.rules import Listing, Rules
from skilld.catalog.skill import Skill
from skilld.hosts.claude_code.declaration import DECLARATION
from skilld.hosts.claude_code.plugins import plugin_roots, table_in

_OPENING_CHARS = 100
_AWKWARD_LINE = re.compile(r"""(?m)^([\w-]+): ++(?!["'])(?=.*(?:[][{}*&#!|>%@`]|: ))(.+)$""")


class _ClaudeCode(Rules):
    host = DECLARATION.name
    title = DECLARATION.title
    profile: str = DECLARATION.name
    nested = False
    max_chars = 1536
    # It lists 30,000 characters on its default model, and its bundled skills take 6,500.
    index_chars = 23_500

    def roots(self) -> dict[str, Roots]:
        home = str(DECLARATION.home.path())
        overrides = table_in(os.path.join(home, "settings.json"), "skillOverrides")
        disabled, manual_only, name_only = (
            frozenset(name for name in overrides if overrides[name] == setting)
            for setting in ("off", "user-invocable-only", "name-only")
        )
        own = Root(os.path.join(home, "skills"), self, None, disabled, manual_only, name_only)
        return {self.profile: (own, *plugin_roots(self, home, _enabled_plugins(home), []))}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        own, *plugins = roots
        home, project = os.path.dirname(own.path), project_folders(workdir)
        folders = [os.path.join(folder, ".claude") for folder in project]
        chosen: dict[str, object] = {}
        for folder in reversed(folders):
            if folder != home:
                chosen |= _enabled_plugins(folder) | _enabled_plugins(folder, "settings.local.json")
        if chosen:
            plugins = list(plugin_roots(self, home, _enabled_plugins(home) | chosen, project))
        paths = (os.path.join(folder, "skills") for folder in folders)
        return (own, *(structs.replace(own, path=path) for path in paths), *plugins)

    def own_name(self, root: Root, skill: Skill) -> str:
        if root.plugin is None:
            return skill.name
        return f"{root.plugin}:{skill.name if root.single else skill.folder_name}"

    def listed_name(self, root: Root, skill: Skill) -> str:
        return skill.name if root.plugin else skill.folder_name

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        fields, body = _fields_and_body(data)
        own = text_of(fields, "description") or _opening_line(body)
        description = " ".join(
            " - ".join(filter(None, (own, text_of(fields, "when_to_use")))).split()
        )
        fits = len(description) <= self.max_chars
        shown = description if fits else description[: self.max_chars - 1] + "\u2026"
        condition = "once a file that `paths` matches is touched" if fields.get("paths") else None
        name = self.listed_name(root, skill)
        hidden = "set to user-invocable-only" if name in root.manual_only else manual_reason(skill)
        if name in root.name_only:
            shown, condition = "", "by name, as the host's settings ask"
        return Listing(name, description, shown, condition, hidden, misread(skill, own))


def _enabled_plugins(folder: str, name: str = "settings.json") -> dict[str, object]:
    return table_in(os.path.join(folder, name), "enabledPlugins")


def _fields_and_body(data: bytes) -> tuple[yaml_tree.Pairs, str]:
    """On invalid YAML, Claude Code tries once more with the awkward top-level values quoted."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    source, _, body = frontmatter.split(text, []) if text.startswith("---") else ("", 1, text)
    requoted = _AWKWARD_LINE.sub(lambda line: f"{line[1]}: {json.dumps(line[2])}", source or "")
    for attempt in (source or "", requoted):
        with suppress(yaml_tree.YamlError):
            if isinstance(fields := yaml_tree.parse(attempt), yaml_tree.Pairs):
                return fields, body
    return yaml_tree.Pairs(1, []), body


def _opening_line(body: str) -> str:
    line = re.sub(r"^#+\s+", "", body.lstrip().partition("\n")[0]).strip()
    return line if len(line) <= _OPENING_CHARS else line[: _OPENING_CHARS - 3] + "..."


RULES = _ClaudeCode()
