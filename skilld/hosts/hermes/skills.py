"""Where Hermes finds skills, and how it lists them."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from skilld.catalog import yaml_tree
from skilld.catalog.audit import wording
from skilld.catalog.audit.findings import Finding
from skilld.catalog.discovery import Absence
from skilld.catalog.roots import SHARED_FOLDER, Root, Roots, project_folders
from skilld.catalog.rules import Job, Line, Listing, Rules
from skilld.catalog.skill import Skill, read_bytes
from skilld.decoding import decode
from skilld.hosts.hermes import listing
from skilld.hosts.hermes.declaration import DECLARATION
from skilld.hosts.hermes.jobs import read_jobs
from skilld.hosts.hermes.profiles import profile_homes
from skilld.tokens import estimate_tokens

if TYPE_CHECKING:
    from skilld.catalog.audit.clashes import Audited

_PROJECT_FOLDERS = (".hermes/skills", SHARED_FOLDER)
# Its own manual, which newer versions never switch off.
_ESSENTIAL = frozenset({"hermes-agent"})
_SYSTEMS = ("linux", "darwin", "win32", "freebsd", "android", "termux")
_SYSTEM_NAMES = {"macos": "darwin", "windows": "win32"}


class _Hermes(Rules):
    host = DECLARATION.name
    title = "Hermes"
    max_chars = listing.MAX_CHARS
    lists_manual_skills = True

    def roots(self) -> dict[str, Roots]:
        return {name: self._roots_in(home) for name, home in profile_homes().items()}

    def roots_of(self, profile: str) -> Roots | None:
        return self._roots_in(home) if (home := profile_homes(profile).get(profile)) else None

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        """Only a repository that the profile trusts brings skills."""
        top = project_folders(os.path.realpath(workdir.replace("\0", " ")))[-1]
        paths = [path for name in _PROJECT_FOLDERS if os.path.isdir(path := f"{top}/{name}")]
        if not paths or top == str(Path.home().resolve()) or not os.path.exists(f"{top}/.git"):
            return roots
        settings = _settings(Path(roots[0].path).parent)
        is_off = "".join(_texts(settings.get("project_discovery"))).lower() in (
            "false",
            "no",
            "off",
        )
        trusted = map(_expanded, _texts(settings.get("trusted_project_dirs")))
        if is_off or top not in map(os.path.realpath, trusted):
            return roots
        return (*(structs.replace(roots[0], path=path) for path in paths), *roots)

    def refusal(self, skill: Skill) -> tuple[str, Absence] | None:
        if _is_for(sys.platform, skill):
            return None
        systems = " or ".join(skill.systems)
        if any(_is_for(system, skill) for system in _SYSTEMS):
            return f"only for {systems}", "hidden"
        return f"`platforms` lists operating systems, and {systems} is none", "unloadable"

    def line(self, root: Root, skill: Skill) -> Line:
        description = listing.shortened(" ".join(skill.description.split()))
        text = ": ".join(filter(None, (skill.name, description)))
        heading = f"  {self.category(root, skill) or 'general'}:\n"
        return Line(text, estimate_tokens(f"    - {text}\n"), heading)

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        return listing.read_listing(skill, data)

    def category(self, root: Root, skill: Skill) -> str:
        folder = root.relative_folder(skill)
        return os.path.dirname(folder) or folder

    def style(self, listing: Listing, skill: Skill) -> Iterable[Finding]:
        return wording.style(listing.name, skill.description)

    def audit_together(self, audited: "Sequence[Audited]", roots: Sequence[Root]) -> None:
        listing.flag_ambiguous_names(audited, roots)

    def jobs(self, profile: str) -> list[Job]:
        return read_jobs(profile_homes()[profile])

    def _roots_in(self, home: Path) -> Roots:
        settings = _settings(home)
        named = [*_texts(settings.get("create_dir")), *_texts(settings.get("external_dirs"))]
        paths = (os.path.normpath(home / path) for path in ["skills", *map(_expanded, named)])
        disabled = frozenset(_texts(_as_list(settings.get("disabled")))) - _ESSENTIAL
        return tuple(Root(path, self, disabled=disabled) for path in dict.fromkeys(paths))


def _settings(home: Path) -> yaml_tree.Pairs:
    """Hermes, too, goes on without its settings when it cannot read them."""
    try:
        settings = yaml_tree.parse(decode(read_bytes(str(home / "config.yaml"))).text)
    except (OSError, yaml_tree.YamlError):
        return yaml_tree.Pairs(1, [])
    skills = settings.get("skills") if isinstance(settings, yaml_tree.Pairs) else None
    return skills if isinstance(skills, yaml_tree.Pairs) else yaml_tree.Pairs(1, [])


def _as_list(value: yaml_tree.Value | None) -> yaml_tree.Value | None:
    """`hermes config set` stores a list as one string."""
    if isinstance(value, yaml_tree.Text) and value.text.lstrip().startswith("["):
        with suppress(yaml_tree.YamlError):
            return yaml_tree.parse(value.text)
    return value


def _texts(value: yaml_tree.Value | None) -> list[str]:
    items = value.items if isinstance(value, yaml_tree.Items) else [value]
    return [
        text for item in items if isinstance(item, yaml_tree.Text) and (text := item.text.strip())
    ]


def _expanded(path: str) -> str:
    """A NUL, which no path can hold, would make every call on it raise."""
    return os.path.expanduser(os.path.expandvars(path.replace("\0", " ")))


def _is_for(system: str, skill: Skill) -> bool:
    names = (_SYSTEM_NAMES.get(name, name) for name in map(str.lower, skill.systems))
    return not skill.systems or any(map(system.startswith, names))


RULES = _Hermes()
