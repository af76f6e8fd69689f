"""A skill as Hermes reads it, and the names that it refuses, for the audit."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final

import yaml

from skilld import decoding
from skilld.catalog import yaml_tree
from skilld.catalog.audit.clashes import Audited, and_more
from skilld.catalog.audit.findings import Finding
from skilld.catalog.audit.listing import misread
from skilld.catalog.discovery import loose_markdown
from skilld.catalog.roots import Root
from skilld.catalog.rules import Listing
from skilld.catalog.skill import Skill

MAX_CHARS: Final = 60

_CLOSING_FENCE = re.compile(r"\n---[^\S\n]*\n")
_CONDITIONS = {
    "requires_toolsets": "with the toolsets",
    "requires_tools": "with the tools",
    "fallback_for_toolsets": "without the toolsets",
    "fallback_for_tools": "without the tools",
}


def shortened(description: str) -> str:
    return description if len(description) <= MAX_CHARS else description[: MAX_CHARS - 3] + "..."


def read_listing(skill: Skill, data: bytes) -> Listing:
    text, not_utf8, line = decoding.decode(data)
    if not_utf8:
        message = f"Hermes lists it by its folder, and cannot open it: it is {not_utf8}"
        return Listing(
            skill.folder_name, "", "", findings=[Finding("never-loads", message, line=line or 1)]
        )
    fields = _fields(text)
    description = str(fields.get("description") or "").strip().strip("'\"")
    shown = shortened(description)
    name = str(fields.get("name", skill.folder_name))
    condition = " and ".join(_conditions(fields)) or None
    return Listing(name, description, shown, condition, findings=misread(skill, description))


def flag_ambiguous_names(audited: Sequence[Audited], roots: Iterable[Root]) -> None:
    """Hermes refuses a name that is also another skill's name or folder, or a loose `name.md`."""
    answering: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for _, skill, listing, _ in audited:
        for name in (listing.name, skill.folder_name):
            answering[name].setdefault(skill.real_path, skill.path)
    for path in (path for root in roots for path in loose_markdown(root)):
        answering[os.path.basename(path).removesuffix(".md")][path] = path
    for _, skill, _, entry in (item for item in audited if item.offered):
        rivals = answering[entry.name]
        if len(rivals) > 1:
            rival = next(path for real, path in rivals.items() if real != skill.real_path)
            others = and_more(rival, len(rivals) - 1)
            message = f"Hermes refuses to load it by its name, which also fits {others}"
            entry.findings.append(Finding("ambiguous-name", message))


def _fields(text: str) -> dict[Any, Any]:
    """Hermes takes typed YAML if all of it is valid, and else splits each line at its colon."""
    closing = _CLOSING_FENCE.search(text, 3) if text.startswith("---") else None
    if closing is None:
        return {}
    source = text[3 : closing.start()]
    try:
        # Our own parser goes first, for its limits on nesting and aliases.
        yaml_tree.parse(source)
        fields = yaml.load(source, yaml_tree.LOADER)
        str(fields)
    except Exception:
        # PyYAML's constructors raise whatever a date, a number or a tag happens to provoke.
        halves = (line.partition(":") for line in source.split("\n"))
        return {key.strip(): value.strip() for key, colon, value in halves if colon}
    return fields if isinstance(fields, dict) else {}


def _conditions(fields: dict[Any, Any]) -> Iterator[str]:
    metadata = fields.get("metadata")
    own = metadata.get("hermes") if isinstance(metadata, dict) else None
    wanted = (
        {words: own.get(key) for key, words in _CONDITIONS.items()} if isinstance(own, dict) else {}
    )
    for words, names in (wanted | {"in the environments": fields.get("environments")}).items():
        if names:
            yield f"{words} {', '.join(map(str, names)) if isinstance(names, list) else names}"
