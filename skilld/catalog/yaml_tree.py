"""YAML as a tree of untyped text that remembers its lines.

A YAML loader would make `010` 8 and `no` false, keep only the last of two equal keys, and fail on
an impossible date. The parser's events do none of that, and let limits apply while reading.
"""

from collections.abc import Iterator
from typing import Final

import yaml
from msgspec import Struct

MAX_DEPTH: Final = 20
MAX_VALUES: Final = 10_000
# A long text counts as several values, or aliases of it could fill the memory.
CHARS_PER_VALUE: Final = 64

LOADER: Final[type[yaml.SafeLoader | yaml.CSafeLoader]] = getattr(
    yaml, "CSafeLoader", yaml.SafeLoader
)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


class Text(Struct, frozen=True, gc=False):
    """A scalar. Null is the empty text."""

    line: int
    text: str
    bare: bool = False


class Items(Struct, frozen=True):
    line: int
    items: "list[Value]"


class Pairs(Struct, frozen=True):
    line: int
    pairs: "list[tuple[Text, Value]]"

    def get(self, key: str) -> "Value | None":
        """The last value under `key`, which is the one that hosts take."""
        return next((value for name, value in reversed(self.pairs) if name.text == key), None)


Value = Text | Items | Pairs


class YamlError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class YamlLimitError(YamlError):
    """The text may be valid, but is too much to read."""


def parse(source: str, first_line: int = 1) -> Value:
    """Raises: YamlError."""
    try:
        return _Builder(source, first_line).document()
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed late, and is mended where it opened.
        opened = error.context_mark if "block" not in (error.context or "") else None
        mark = opened or error.problem_mark
        raise YamlError(first_line + (mark.line if mark else 0), str(error.problem)) from None
    except (yaml.YAMLError, ValueError):
        odd = next((n for n, c in enumerate(source) if not (c.isprintable() or c.isspace())), 0)
        raise YamlError(first_line + source.count("\n", 0, odd), "a control character") from None


class _Builder:
    def __init__(self, source: str, first_line: int) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(source, LOADER)
        self._first_line = first_line
        self._anchors: dict[str | None, tuple[Value, int]] = {}
        self._size = 0

    def document(self) -> Value:
        nodes = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        values = [self._value(event, 0) for event in nodes]
        if len(values) > 1:
            raise YamlError(values[1].line, "a second document")
        return values[0] if values else Pairs(self._first_line, [])

    def _value(self, event: yaml.Event, depth: int) -> Value:
        assert isinstance(event, yaml.NodeEvent)
        line = self._first_line + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlError(line, "a value that starts with * needs quotes")
            value, size = self._anchors[event.anchor]
            self._grow(size, line)
            return value
        size_before = self._size
        chars = len(event.value) if isinstance(event, yaml.ScalarEvent) else 0
        self._grow(1 + chars // CHARS_PER_VALUE, line)
        value = self._content(event, line, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _content(self, event: yaml.NodeEvent, line: int, depth: int) -> Value:
        if isinstance(event, yaml.ScalarEvent):
            bare = not event.style
            return Text(line, "" if bare and event.value in _NULLS else event.value, bare)
        if depth >= MAX_DEPTH:
            raise YamlLimitError(line, f"nested more than {MAX_DEPTH} deep")
        children = []
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            children.append(self._value(child, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(line, children)
        return Pairs(line, _merged(children))

    def _grow(self, size: int, line: int) -> None:
        """An alias counts as all that it stands for, so a few lines cannot become billions."""
        self._size += size
        if self._size > MAX_VALUES:
            raise YamlLimitError(line, f"more than {MAX_VALUES:,} values, counting aliases")


def _merged(children: list[Value]) -> list[tuple[Text, Value]]:
    """Pair keys with values. What `<<` brings in yields to the mapping's own keys."""
    everything = zip(children[::2], children[1::2], strict=True)
    pairs = [(key, value) for key, value in everything if isinstance(key, Text)]
    own = [(key, value) for key, value in pairs if key.text != "<<"]
    if len(own) < len(pairs):
        taken = {key.text for key, _ in own}
        for merged in (value for key, value in pairs if key.text == "<<"):
            for base in merged.items if isinstance(merged, Items) else [merged]:
                if isinstance(base, Pairs):
                    own += [pair for pair in base.pairs if pair[0].text not in taken]
                    taken.update(key.text for key, _ in base.pairs)
    return own
