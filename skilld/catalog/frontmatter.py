"""Finds a SKILL.md's frontmatter, and reads as much of it as has one clear meaning."""

import re
import textwrap
from typing import Final, NamedTuple

from skilld.catalog import yaml_tree
from skilld.catalog.warnings import LineWarning, quoted
from skilld.catalog.yaml_tree import Items, Pairs, Text, Value, YamlError, YamlLimitError

MAX_FRONTMATTER_CHARS: Final = 65_536
MAX_LINES_BEFORE_FENCE: Final = 20
MAX_SALVAGE_DEPTH: Final = 4

_FENCE = re.compile(r"^---[^\S\n]*$\n?", re.MULTILINE)
_BLANK_LINE = re.compile(r"^[^\S\n]*$", re.MULTILINE)
_OPENS_A_SKILL = re.compile(r"(name|description|id):")
_KEY = re.compile(r"""["']?(\w[\w.\- ]{0,80}?)["']? {0,8}[:\uff1a](.*)""")
_INDENT = re.compile(r"^[^\S\n]+", re.MULTILINE)
_ODD_SPACES = str.maketrans({0xA0: " ", 0x202F: " ", 0x3000: " ", 0x200B: None, 0xFEFF: None})


class Parts(NamedTuple):
    source: str | None
    first_line: int
    body: str


def split(text: str, warnings: list[LineWarning]) -> Parts:
    """Separate the frontmatter's source from the body."""
    opening = _opening_fence(text)
    if opening is None:
        warnings.append(
            LineWarning(1, "description", "no frontmatter between --- lines, so no description")
        )
        return Parts(None, 1, text)
    line = text.count("\n", 0, opening.start()) + 1
    if line > 1:
        warnings.append(
            LineWarning(line, "yaml", "hosts see frontmatter only if --- is the first line")
        )
    rest = text[opening.end() :]
    closing = _FENCE.search(rest)
    if closing is None:
        warnings.append(
            LineWarning(line, "yaml", "this --- is never closed; read up to the first blank line")
        )
        closing = _BLANK_LINE.search(rest)
    end, body = closing.span() if closing else (len(rest), len(rest))
    return Parts(rest[:end], line + 1, rest[body:].lstrip("\n"))


def read_fields(source: str, first_line: int, warnings: list[LineWarning]) -> Pairs:
    """The top-level keys. One unreadable key never takes the others with it."""
    source = _within_limit(source, first_line, warnings)
    try:
        value = yaml_tree.parse(source, first_line)
        if isinstance(value, Pairs):
            _refuse_odd_indentation(value)
            return value
        error = YamlError(first_line, "expected `key: value` lines")
    except YamlError as caught:
        error = caught
    warnings.append(
        LineWarning(error.line, "yaml", f"not valid YAML ({error}); each key was read alone")
    )
    spaced = _INDENT.sub(lambda indent: indent[0].expandtabs(2), source.translate(_ODD_SPACES))
    return _salvage_pairs(textwrap.dedent(spaced).split("\n"), first_line, 0, warnings)


def _opening_fence(text: str) -> re.Match[str] | None:
    """A later --- is a rule in the body, unless only blanks precede it or a name follows it."""
    for fence in _FENCE.finditer(text, 0, MAX_FRONTMATTER_CHARS):
        before = text[: fence.start()]
        if before.count("\n") > MAX_LINES_BEFORE_FENCE or "```" in before:
            break
        if not before.strip() or _OPENS_A_SKILL.match(text, fence.end()):
            return fence
    return None


def _within_limit(source: str, first_line: int, warnings: list[LineWarning]) -> str:
    if len(source) <= MAX_FRONTMATTER_CHARS:
        return source
    # Whole lines only: half of a number would be another number.
    kept = source[: source.rfind("\n", 0, MAX_FRONTMATTER_CHARS) + 1]
    message = f"frontmatter past {MAX_FRONTMATTER_CHARS:,} characters is not read"
    warnings.append(LineWarning(first_line + kept.count("\n"), "yaml", message))
    return kept


def _refuse_odd_indentation(fields: Pairs) -> None:
    """To YAML a no-break space is a letter, so a line indented with them is a top-level key."""
    for key, _ in fields.pairs:
        if key.text[:1].isspace():
            raise YamlError(key.line, "indented with no-break spaces")


def _salvage_pairs(
    lines: list[str], first_line: int, depth: int, warnings: list[LineWarning]
) -> Pairs:
    starts = [n for n, line in enumerate(lines) if line[:1] not in ("", " ", "#", "-", "]", "}")]
    pairs = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        pairs += _salvage_key(lines[start:end], first_line + start, depth, warnings)
    return Pairs(first_line, pairs)


def _salvage_key(
    lines: list[str], line: int, depth: int, warnings: list[LineWarning]
) -> list[tuple[Text, Value]]:
    match = _KEY.match(lines[0])
    if match is None:
        warnings.append(
            LineWarning(line, "yaml", f"{quoted(lines[0])} is no `key: value`, and is ignored")
        )
        return []
    key, inline = Text(line, match[1]), match[2].strip()
    try:
        value = yaml_tree.parse("\n".join([f"{key.text}: {inline}", *lines[1:], ""]), line)
        if isinstance(value, Pairs):
            return value.pairs
    except YamlLimitError as error:
        warnings.append(LineWarning(error.line, "yaml", f"{quoted(key.text)} is ignored: {error}"))
        return []
    except YamlError:
        pass
    if (inline and not inline.startswith("#")) or depth >= MAX_SALVAGE_DEPTH:
        words = [inline.lstrip("|>"), *(rest.strip() for rest in lines[1:])]
        return [(key, Text(line, " ".join(filter(None, words))))]
    return [(key, _salvage_block(lines[1:], line + 1, depth + 1, warnings))]


def _salvage_block(
    lines: list[str], first_line: int, depth: int, warnings: list[LineWarning]
) -> Value:
    lines = ["" if line.lstrip().startswith("#") else line for line in lines]
    content = [(first_line + n, line.strip()) for n, line in enumerate(lines) if line.strip()]
    if all(text[0] in "-\u2013\u2014\u2022*" for _, text in content):
        return Items(first_line, [Text(line, text[1:].strip()) for line, text in content])
    if not _KEY.match(content[0][1]):
        return Text(first_line, " ".join(text for _, text in content))
    return _salvage_pairs(
        textwrap.dedent("\n".join(lines)).split("\n"), first_line, depth, warnings
    )
