"""Changes a JSON file of the user's, keeping the text of all that is their own."""

import codecs
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from skilld.decoding import decode
from skilld.errors import UsageError
from skilld.hosts.install.edit import Edit

Json = dict[str, Any]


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


class JsonEdit(Edit):
    """An edit that is written in terms of the file's values."""

    @abstractmethod
    def with_ours(self, settings: Json) -> Json: ...

    @abstractmethod
    def without_ours(self, settings: Json) -> Json: ...

    @abstractmethod
    def changes(self, before: Json, after: Json) -> list[str]:
        """The changes in words, since a diff of long lines could show an API key."""

    def added(self, content: bytes) -> bytes:
        return _changed(content, self.with_ours)

    def removed(self, content: bytes) -> bytes:
        return _changed(content, self.without_ours)

    def describe(self, before: bytes, after: bytes) -> list[str]:
        return self.changes(parse(before)[0], parse(after)[0])


def _changed(content: bytes, change: Callable[[Json], Json]) -> bytes:
    before, layout = parse(content)
    after = change(before)
    return content if after == before else render(after, layout)


def parse(data: bytes) -> tuple[Json, Layout]:
    """Raises UsageError for a file that cannot be written back without loss."""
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
    if not isinstance(settings, dict):
        raise UsageError("must hold one JSON object")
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


def table_at(settings: Json, key: str) -> Json:
    table = settings.get(key) or {}
    if not isinstance(table, dict):
        raise UsageError(f"`{key}` must be an object")
    return table


def with_table(settings: Json, key: str, table: Json) -> Json:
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
