"""Adds to and takes from valid JSON5 text, leaving every other byte as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from skilld.hosts.openclaw.settings import parse

_TOKEN = re.compile(
    r"""//[^\r\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][{}:,]|[^][{}:,\s/\ufeff]+)""",
    re.DOTALL,
)


class _Node(NamedTuple):
    """A value's place. `head` is where its key begins. In an array, a text is its own key."""

    key: str
    head: int
    start: int
    end: int
    members: "list[_Node]"
    comma: int | None = None

    def member(self, key: str) -> "_Node | None":
        return next((each for each in reversed(self.members) if each.key == key), None)


def with_value(text: str, keys: Sequence[str], value: Any) -> str:
    """With `value` under those keys. Objects that are lacking on the way are made.

    The same text if something other than an object is in the way.
    """
    node, lacking = _deepest(text, keys)
    if not lacking:
        return text[: node.start] + json.dumps(value) + text[node.end :]
    if text[node.start] != "{":
        return text
    entry = f"{json.dumps(lacking[0])}: {json.dumps(_nested(lacking[1:], value))}"
    return _inserted(text, node, entry)


def with_item(text: str, keys: Sequence[str], item: str) -> str:
    """With `item` in the array under those keys. The same text if there is no such key."""
    node, lacking = _deepest(text, keys)
    return text if lacking else _inserted(text, node, json.dumps(item))


def without(text: str, keys: Sequence[str]) -> str:
    """Without that member, nor the objects around it that held nothing else."""
    node, lacking = _deepest(text, keys)
    if lacking:
        return text
    parent, _ = _deepest(text, keys[:-1])
    siblings = [each for each in parent.members if each != node]
    start = len(text[: node.head].rstrip(" \t"))
    end = node.end if node.comma is None else node.comma + 1
    rest = text[end:].lstrip(" \t")
    if text[:start].endswith("\n") and rest.startswith(("\n", "\r\n")):
        text = text[:start] + rest.partition("\n")[2]
    else:
        text = text[: node.head] + (text[end:] if node.comma is None else rest)
    if siblings and node.comma is None and (comma := siblings[-1].comma):
        return text[:comma] + text[comma + 1 :]
    emptied, _ = _deepest(text, keys[:-1])
    is_empty = not text[emptied.start + 1 : emptied.end - 1].strip()
    return without(text, keys[:-1]) if is_empty and keys[:-1] else text


def _nested(keys: Sequence[str], value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _inserted(text: str, node: _Node, entry: str) -> str:
    """First among its siblings, and on a line of its own if they have theirs."""
    at = node.start + 1
    if node.members:
        gap = text[at : node.members[0].head]
        margin = re.search(r"(\r?\n)[ \t]*\Z", gap)
        if margin and "/*" not in gap:
            at, entry = at + gap.index(margin[1]), f"{margin[0]}{entry},"
        else:
            at, entry = at + len(gap), f"{entry}, "
    return text[:at] + entry + text[at:]


def _deepest(text: str, keys: Sequence[str]) -> tuple[_Node, Sequence[str]]:
    """The last value that is found along the keys, and the keys that are left."""
    node = _read([token for token in _TOKEN.finditer(text) if token[1]][::-1])
    while keys and (member := node.member(keys[0])):
        node, keys = member, keys[1:]
    return node, keys


def _read(tokens: list[re.Match[str]]) -> _Node:
    """Takes one value, with its key and its comma, off the end of `tokens`."""
    head = first = tokens.pop()
    if tokens and tokens[-1][0] == ":":
        tokens.pop()
        first = tokens.pop()
    last, members = first, []
    if first[0] in ("{", "["):
        while tokens[-1][0] not in ("}", "]"):
            members.append(_read(tokens))
        last = tokens.pop()
    key = head[0][1:-1] if head[0][0] in "\"'" else head[0]
    if "\\" in key:
        (key,) = parse(f"{{{head[0]}: 0}}")
    comma = tokens.pop().start() if tokens and tokens[-1][0] == "," else None
    return _Node(key, head.start(), first.start(), last.end(), members, comma)
