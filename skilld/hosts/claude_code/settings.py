"""Reads and changes Claude Code's settings.json, keeping all that is the user's own."""

import codecs
import copy
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from skilld.decoding import decode
from skilld.errors import UsageError

Json = dict[str, Any]

# Any command that names this module is skilld's, whichever version wrote it.
MARK = "skilld.hosts.claude_code.hook"
MAX_BYTES = 8 << 20


class Layout(NamedTuple):
    """How the file was saved, so that writing it back changes only what is meant to."""

    text: str
    indent: str
    newline: str
    bom: bytes


class _Member(NamedTuple):
    """The text of one entry of an object or array: all before its value, the value, all after."""

    key: str | None
    value: Any
    head: str
    source: str
    tail: str


def parse(data: bytes) -> tuple[Json, Layout]:
    """Raises UsageError for a file that cannot be written back without loss."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"over {MAX_BYTES >> 20} MiB, which no settings file is")
    text, not_utf8, line = decode(data)
    if not_utf8:
        raise UsageError(f"line {line or 1} is {not_utf8}. Save the file as UTF-8.")
    try:
        settings = json.loads((text.strip() and text) or "{}", object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"line {error.lineno} is not JSON ({error.msg}). Comments and trailing commas are "
            "not allowed."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError("nested too deeply, or holds a number that is too long") from None
    _check_shape(settings)
    indent = re.search(r"\n([ \t]+)\S", text)
    return settings, Layout(
        data.removeprefix(codecs.BOM_UTF8).decode(),
        indent[1] if indent else "  ",
        "\r\n" if b"\r\n" in data else "\n",
        codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b"",
    )


def render(settings: Json, layout: Layout) -> bytes:
    """The file with `settings` in it. Whatever has not changed keeps its own text."""
    text = layout.text if layout.text.strip() else "{}" + layout.newline
    source = text.strip()
    text = text.replace(source, _rewritten(source, settings, layout, layout.newline), 1)
    # Half of an emoji can only be written as the escape that it was read from.
    return layout.bom + text.encode(errors="backslashreplace")


def _rewritten(source: str, value: Any, layout: Layout, margin: str) -> str:
    """`source` changed to mean `value`. `margin` is the space before the entry that it is in."""
    old = json.loads(source)
    if old == value:
        return source
    if not (old and value and type(old) is type(value) and isinstance(old, dict | list)):
        return _fresh(value, layout, margin)
    members = list(_members(source))
    margin = members[-1].head.removesuffix(members[-1].head.lstrip())
    entries = []
    for key, item in value.items() if isinstance(value, dict) else ((None, v) for v in value):
        same = (m for m in members if m.key == key and (key is not None or m.value == item))
        if member := next(same, None):
            tail = "" if member is members[-1] else member.tail
            entries.append(member.head + _rewritten(member.source, item, layout, margin) + tail)
        else:
            name = "" if key is None else f"{_fresh(key, layout, margin)}: "
            entries.append(margin + name + _fresh(item, layout, margin))
    return source[0] + ",".join(entries) + members[-1].tail + source[-1]


def _fresh(value: Any, layout: Layout, margin: str) -> str:
    indent = layout.indent if "\n" in margin else None
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text.replace("\n", layout.newline + margin.rpartition("\n")[2])


def _members(source: str) -> Iterator[_Member]:
    """The entries of a valid object or array that is not empty."""

    def past_space(index: int) -> int:
        return len(source) - len(source[index:].lstrip())

    read, start = json.JSONDecoder().raw_decode, 1
    while start < len(source):
        key, at = None, past_space(start)
        if source[0] == "{":
            key, at = read(source, at)
            at = past_space(source.index(":", at) + 1)
        value, end = read(source, at)
        comma = past_space(end)
        yield _Member(key, value, source[start:at], source[at:end], source[end:comma])
        start = comma + 1


def our_hooks(settings: Json) -> dict[str, list[Json]]:
    """For each event, the groups that hold a hook of skilld's."""
    found = {
        event: [group for group in groups if any(map(_is_ours, _hooks_of(group)))]
        for event, groups in (settings.get("hooks") or {}).items()
        if isinstance(groups, list)
    }
    return {event: groups for event, groups in found.items() if groups}


def with_hooks(settings: Json, wanted: dict[str, list[Json]]) -> Json:
    """The settings with `wanted` in place of any hooks of skilld's."""
    ours = our_hooks(settings)
    if ours == wanted:
        return settings
    hooks = copy.deepcopy(settings.get("hooks") or {})
    for event in ours:
        hooks[event] = [group for group in map(_without_ours, hooks[event]) if group is not None]
    for event, groups in wanted.items():
        if not isinstance(hooks.get(event) or [], list):
            raise UsageError(f"`hooks.{event}` must be a list")
        hooks[event] = [*(hooks.get(event) or []), *groups]
    kept = {event: groups for event, groups in hooks.items() if groups or event not in ours}
    return _with_table(settings, "hooks", kept)


def with_overrides(settings: Json, earlier: Json, wanted: Json) -> tuple[Json, Json]:
    """Swap the skill overrides set `earlier` for `wanted`, and return those that are now ours.

    One that the user set or changed is theirs, and stays.
    """
    before = settings.get("skillOverrides") or {}
    theirs = {name: value for name, value in before.items() if earlier.get(name) != value}
    ours = {name: value for name, value in wanted.items() if name not in theirs}
    after = theirs | ours
    return settings if after == before else _with_table(settings, "skillOverrides", after), ours


def _with_table(settings: Json, key: str, table: Json) -> Json:
    changed = {**settings, key: table}
    if not table:
        del changed[key]
    return changed


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    table: Json = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise UsageError(f"`{key}` is given twice, and one would be lost. Merge the two.")
        table[key] = value
    return table


def _check_shape(settings: object) -> None:
    if not isinstance(settings, dict):
        raise UsageError("must hold one JSON object")
    for key in ("hooks", "skillOverrides"):
        if not isinstance(settings.get(key) or {}, dict):
            raise UsageError(f"`{key}` must be an object")


def _hooks_of(group: object) -> list[object]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and MARK in str(hook.get("command"))


def _without_ours(group: Any) -> Any:
    """None if nothing is left of the group."""
    theirs = [hook for hook in _hooks_of(group) if not _is_ours(hook)]
    if len(theirs) == len(_hooks_of(group)):
        return group
    return {**group, "hooks": theirs} if theirs else None
