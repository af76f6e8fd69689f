"""Finds skill bodies in a conversation, by the notes that Hermes writes in front of them."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_NOTE = re.compile(
    r"""^(?:\[[^\]\n]*\]\ )*(?:
        # A slash command, a cron job or a webhook. Older versions write SYSTEM.
        \[(?:IMPORTANT|SYSTEM):\ The\ user\ has\ invoked\ the\ "(?P<invoked>[^\n]+?)"\ skill,
        # `--skills`.
      | \[(?:IMPORTANT|SYSTEM):\ The\ user\ launched\ [^\n"]*"(?P<preloaded>[^\n]+?)"
        \ skill\ preloaded
        # A channel binding, or `skills.auto_load`.
      | \[(?:IMPORTANT|SYSTEM):\ The\ "(?P<automatic>[^\n]+?)"\ skill\ is\ auto-loaded
      | \[Loaded\ as\ part\ of\ the\ stacked\ skill\ invocation\ "(?P<stacked>[^\n]+?)"\.\]
        # Only the bundle's header names its members.
      | Skills\ loaded:\ (?P<members>[^\n]+)
      | (?P<member>\[Loaded\ as\ part\ of\ the\ "[^\n]+?"\ skill\ bundle\.\])
      | (?P<instruction>The\ user\ has\ provided\ the\ following\ instruction\ alongside)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_TRAILER = "\n[Skill directory: "
# A result that Hermes cut short or added to is no longer JSON, so only its start is read.
_VIEWED = re.compile(
    r'\{"success": true, "name": ("(?:[^"\\]|\\.)*"), (?:"description"|"file": "SKILL\.md")'
)


class Paste(NamedTuple):
    skill: str
    body: str


def find_pastes(text: str) -> list[Paste]:
    """The skills that Hermes pasted into one message, in order."""
    return list(_pastes(text))


def viewed_skill(result: str) -> str | None:
    """The skill whose body a tool result holds."""
    found = _VIEWED.match(result)
    try:
        return json.loads(found[1], strict=False) if found else None
    except ValueError:
        return None  # Another tool's text, which stays in every later request.


def _pastes(text: str) -> Iterator[Paste]:
    notes = list(_NOTE.finditer(text))
    ends = [note.start() for note in notes[1:]] + [len(text)]
    members: list[str] = []
    for note, end in zip(notes, ends, strict=False):
        kind = note.lastgroup
        assert kind is not None
        if kind == "instruction":
            return  # The rest is somebody's own text, such as a webhook's payload.
        if kind == "members":
            members = note[kind].split(", ")
        elif kind != "member" or members:
            skill = members.pop(0) if kind == "member" else note[kind]
            yield Paste(skill, text[note.start() : end].partition(_TRAILER)[0])
