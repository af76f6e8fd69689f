"""A skill as each host reads it, which for a flawed file is not as its author meant it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Final

import yaml
from msgspec import Struct

from skilld import decoding
from skilld.catalog import frontmatter, yaml_tree
from skilld.catalog.audit.findings import Finding
from skilld.catalog.catalog import HARNEZ_DESCRIPTION_CHARS, listed_name
from skilld.catalog.roots import Host, Root
from skilld.catalog.skill import Skill

HERMES_CHARS: Final = 60
HERMES_KEPT_CHARS: Final = 57
CLAUDE_CHARS: Final = 1536
SPEC_CHARS: Final = 1024
SPEC_NAME_CHARS: Final = 64
SPEC_COMPATIBILITY_CHARS: Final = 500
SPEC_BODY_TOKENS: Final = 5000
SPEC_BODY_LINES: Final = 500

_CLAUDE_OPENING_CHARS = 100
_AWKWARD_LINE = re.compile(r"""(?m)^([\w-]+): ++(?!["'])(?=.*(?:[][{}*&#!|>%@`]|: ))(.+)$""")
_SPEC_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_SPEC_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")
_HERMES_CLOSING_FENCE = re.compile(r"\n---[^\S\n]*\n")
_HERMES_CONDITIONS = {
    "requires_toolsets": "with the toolsets",
    "requires_tools": "with the tools",
    "fallback_for_toolsets": "without the toolsets",
    "fallback_for_tools": "without the tools",
}


class Listing(Struct):
    name: str
    description: str
    shown: str
    # When the host offers it, if not always.
    condition: str | None = None
    # Why the host never offers it to the model, if that was the author's choice.
    hidden: str | None = None
    findings: list[Finding] = []


class Rules(Struct, frozen=True):
    title: str
    max_chars: int
    read: Callable[[Root, Skill, bytes], Listing]


def _hermes(_root: Root, skill: Skill, data: bytes) -> Listing:
    text, not_utf8, line = decoding.decode(data)
    if not_utf8:
        message = f"Hermes lists it by its folder, and cannot open it: it is {not_utf8}"
        return Listing(
            skill.folder_name, "", "", findings=[Finding("never-loads", message, line=line or 1)]
        )
    fields = _hermes_fields(text)
    description = str(fields.get("description") or "").strip().strip("'\"")
    fits = len(description) <= HERMES_CHARS
    shown = description if fits else description[:HERMES_KEPT_CHARS] + "..."
    name = str(fields.get("name", skill.folder_name))
    condition = " and ".join(_hermes_conditions(fields)) or None
    return Listing(name, description, shown, condition, findings=_misread(skill, description))


def _misread(skill: Skill, description: str) -> list[Finding]:
    meant = skill.description.strip("'\"")
    if not meant or description.strip("'\"").split() == meant.split():
        return []
    seen = "something other than" if description else "nothing of"
    message = f"the host shows {seen} the description that was written"
    return [Finding("misread-description", message, meant)]


def _hermes_fields(text: str) -> dict[Any, Any]:
    """Hermes takes typed YAML if all of it is valid, and else splits each line at its colon."""
    closing = _HERMES_CLOSING_FENCE.search(text, 3) if text.startswith("---") else None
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


def _hermes_conditions(fields: dict[Any, Any]) -> Iterator[str]:
    metadata = fields.get("metadata")
    own = metadata.get("hermes") if isinstance(metadata, dict) else None
    wanted = (
        {words: own.get(key) for key, words in _HERMES_CONDITIONS.items()}
        if isinstance(own, dict)
        else {}
    )
    for words, names in (wanted | {"in the environments": fields.get("environments")}).items():
        if names:
            yield f"{words} {', '.join(map(str, names)) if isinstance(names, list) else names}"


def _claude_code(root: Root, skill: Skill, data: bytes) -> Listing:
    fields, body = _claude_fields_and_body(data)
    own = _text(fields, "description") or _opening_line(body)
    description = " ".join(" - ".join(filter(None, (own, _text(fields, "when_to_use")))).split())
    fits = len(description) <= CLAUDE_CHARS
    shown = description if fits else description[: CLAUDE_CHARS - 1] + "\u2026"
    condition = "once a file that `paths` matches is touched" if fields.get("paths") else None
    name = listed_name(root, skill)
    hidden = "set to user-invocable-only" if name in root.manual_only else _manual(skill)
    if name in root.name_only:
        shown, condition = "", "by name, as the host's settings ask"
    return Listing(name, description, shown, condition, hidden, _misread(skill, own))


def _claude_fields_and_body(data: bytes) -> tuple[yaml_tree.Pairs, str]:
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
    return line if len(line) <= _CLAUDE_OPENING_CHARS else line[: _CLAUDE_OPENING_CHARS - 3] + "..."


def _harnez(_root: Root, skill: Skill, _data: bytes) -> Listing:
    shown = skill.description if len(skill.description) <= HARNEZ_DESCRIPTION_CHARS else ""
    return Listing(skill.name, skill.description, shown, hidden=_manual(skill))


def _spec(_root: Root, skill: Skill, data: bytes) -> Listing:
    fields, body = _fields_and_body(data)
    findings = [Finding("invalid", fault, fault) for fault in _spec_faults(skill, fields)]
    if skill.body_tokens > SPEC_BODY_TOKENS or body.count("\n") > SPEC_BODY_LINES:
        message = (
            f"the advice is a body under {SPEC_BODY_TOKENS:,} tokens and {SPEC_BODY_LINES} lines"
        )
        findings.append(Finding("long-body", message))
    return Listing(skill.name, skill.description, skill.description[:SPEC_CHARS], findings=findings)


def _spec_faults(skill: Skill, fields: yaml_tree.Pairs) -> Iterator[str]:
    name = _text(fields, "name")
    if not (_SPEC_NAME.fullmatch(name) and name == name.lower() and len(name) <= SPEC_NAME_CHARS):
        yield f"name must be 1 to {SPEC_NAME_CHARS} lower-case letters, digits and single hyphens"
    if name and name != skill.folder_name:
        yield "name must be that of the folder"
    if len(_text(fields, "compatibility")) > SPEC_COMPATIBILITY_CHARS:
        yield f"compatibility may have {SPEC_COMPATIBILITY_CHARS} characters"
    if extra := sorted({key.text for key, _ in fields.pairs}.difference(_SPEC_KEYS)):
        yield f"these keys belong under metadata: {', '.join(extra)}"
    metadata = fields.get("metadata") or yaml_tree.Pairs(1, [])
    if not isinstance(metadata, yaml_tree.Pairs) or not all(
        isinstance(value, yaml_tree.Text) for _, value in metadata.pairs
    ):
        yield 'metadata must map text to text, as in skilld.budget.max_tokens: "8000"'


def _manual(skill: Skill) -> str | None:
    return "disable-model-invocation is set" if skill.manual_only else None


def _fields_and_body(data: bytes) -> tuple[yaml_tree.Pairs, str]:
    source, first_line, body = frontmatter.split(decoding.decode(data).text, [])
    return frontmatter.read_fields(source or "", first_line, []), body


def _text(fields: yaml_tree.Pairs, key: str) -> str:
    value = fields.get(key)
    return value.text.strip() if isinstance(value, yaml_tree.Text) else ""


RULES: Final[dict[Host, Rules]] = {
    "hermes": Rules("Hermes", HERMES_CHARS, _hermes),
    "claude-code": Rules("Claude Code", CLAUDE_CHARS, _claude_code),
    "harnez": Rules("Harnez", HARNEZ_DESCRIPTION_CHARS, _harnez),
    "spec": Rules("the Agent Skills specification", SPEC_CHARS, _spec),
}
