"""One SKILL.md, read: what it is called, what it says of itself, and its policy."""

import hashlib
import os
import re
from typing import Final

from msgspec import Struct

from skilld import decoding
from skilld.catalog import frontmatter, values
from skilld.catalog.manifest import read_manifest
from skilld.catalog.warnings import LineWarning, first_warnings
from skilld.catalog.yaml_tree import Items, Pairs, Text, Value
from skilld.errors import SkilldError
from skilld.model import Manifest
from skilld.tokens import estimate_tokens

MAX_FILE_BYTES: Final = 1024 * 1024
MAX_NAME_CHARS: Final = 256

_NOT_TEXT = re.compile(r"[-+]?[\d.]+|\d{4}-\d\d-\d\d|true|false|yes|no|on|off", re.IGNORECASE)


class StaleSkillError(SkilldError):
    """The file is no longer the one that was read into the catalog."""


class Skill(Struct, frozen=True, gc=False):
    name: str
    # The SKILL.md, as it was found; `real_path` is the same with links resolved.
    path: str
    real_path: str
    # `name` and `id`, as far as they are given and differ.
    declared_names: tuple[str, ...]
    description: str
    tags: tuple[str, ...]
    # What authors list under other keys than `tags`, for finding the skill.
    keywords: tuple[str, ...]
    manifest: Manifest
    # `disable-model-invocation`: only a person may call it.
    manual_only: bool
    # `platforms`, which are operating systems.
    systems: tuple[str, ...]
    body_tokens: int
    hash: str
    warnings: tuple[LineWarning, ...]
    # The plugin that it came with, whose name then starts its own.
    plugin: str | None = None
    # Its tier is the operator's word, and not just its manifest's.
    tier_is_configured: bool = False
    # The keys by which tables of the configuration reach it, other than by its own name.
    table_aliases: tuple[str, ...] = ()

    @property
    def bare_name(self) -> str:
        """Its name apart from any plugin."""
        return (*self.declared_names, self.folder_name)[0] if self.plugin else self.name

    @property
    def folder_name(self) -> str:
        return os.path.basename(os.path.dirname(self.path))

    @property
    def warning_lines(self) -> tuple[str, ...]:
        return tuple(f"{self.path}:{warning.line}: {warning.message}" for warning in self.warnings)

    def read_body(self) -> str:
        """The text after the frontmatter, from disk.

        Raises:
            StaleSkillError: the file has changed or gone, or is over the size limit.
        """
        try:
            data = read_bytes(self.path)
        except OSError as error:
            raise StaleSkillError(f"{self.path} cannot be read: {error.strerror}") from None
        if content_hash(data) != self.hash:
            raise StaleSkillError(f"{self.path} has changed since it was listed")
        if len(data) > MAX_FILE_BYTES:
            raise StaleSkillError(f"{self.path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return frontmatter.split(decoding.decode(data).text, []).body


def read_bytes(path: str) -> bytes:
    """At most one byte past the limit. A pipe put in a file's place does not block."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1) or b""


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def parse_skill(path: str, data: bytes) -> Skill:
    """Never fails: whatever cannot be read falls back to its default, with a warning."""
    warnings: list[LineWarning] = []
    source, first_line, body = frontmatter.split(_text(data, warnings), warnings)
    fields = frontmatter.read_fields(source or "", first_line, warnings)
    name = _name(fields, warnings)
    description = "" if source is None else _description(fields, source, first_line, warnings)
    manifest = read_manifest(fields, warnings)
    manual_only = _manual_only(fields, warnings)
    return Skill(
        name=name or _valid(os.path.basename(os.path.dirname(path))),
        path=path,
        real_path=os.path.realpath(path),
        declared_names=tuple(dict.fromkeys(filter(None, (name, _id(fields))))),
        description=description,
        tags=_tags(fields),
        keywords=_keywords(fields),
        manifest=manifest,
        manual_only=manual_only,
        systems=_quiet_names(fields.get("platforms")),
        body_tokens=estimate_tokens(body),
        hash=content_hash(data),
        warnings=first_warnings(warnings),
    )


def _text(data: bytes, warnings: list[LineWarning]) -> str:
    if len(data) > MAX_FILE_BYTES:
        message = f"over {MAX_FILE_BYTES:,} bytes: its manifest applies, but its body is not served"
        warnings.append(LineWarning(1, "file", message))
        data = data[: data.rfind(b"\n") + 1]
    text, not_utf8, bad_line = decoding.decode(data)
    if not_utf8:
        harm = ", and was not read in full" if bad_line else ""
        warnings.append(
            LineWarning(bad_line or 1, "file", f"it is {not_utf8}{harm}; save it as UTF-8")
        )
    return text


def _valid(file_name: str) -> str:
    """A file name need not be UTF-8, but a skill's name is written to JSON."""
    return os.fsencode(file_name).decode(errors="replace")


def _field(fields: Pairs, name: str, warnings: list[LineWarning]) -> Value | None:
    found = [(key, value) for key, value in fields.pairs if key.text.strip().lower() == name]
    if not found:
        return None
    key, value = found[-1]
    if len(found) > 1:
        warnings.append(
            LineWarning(key.line, "field", f"{name} is given twice; the last one applies")
        )
    if key.text != name:
        warnings.append(LineWarning(key.line, "field", f"hosts read `{name}` only in lower case"))
    return value


def _name(fields: Pairs, warnings: list[LineWarning]) -> str:
    value = _field(fields, "name", warnings)
    if value is None:
        return ""
    if not isinstance(value, Text) or not 0 < len(value.text.strip()) <= MAX_NAME_CHARS:
        message = f"name is not text of 1 to {MAX_NAME_CHARS} characters; the folder's is used"
        warnings.append(LineWarning(value.line, "field", message))
        return ""
    if value.bare and _NOT_TEXT.fullmatch(value.text):
        warnings.append(
            LineWarning(value.line, "field", "YAML does not take this name as text; quote it")
        )
    if value.text[:1] in "\u2018\u201c\u201e":
        warnings.append(LineWarning(value.line, "field", "curly quotes become part of the name"))
    return value.text.strip()


def _id(fields: Pairs) -> str:
    value = fields.get("id")
    return value.text.strip()[:MAX_NAME_CHARS] if isinstance(value, Text) else ""


def _description(fields: Pairs, source: str, first_line: int, warnings: list[LineWarning]) -> str:
    value = _field(fields, "description", warnings)
    text = value.text.strip() if isinstance(value, Text) else ""
    line = value.line if value else 1
    if isinstance(value, Items):
        warnings.append(LineWarning(line, "field", "description is a list; its items were joined"))
        text = " ".join(item.text for item in value.items if isinstance(item, Text)).strip()
    elif isinstance(value, Text) and value.bare and not text.endswith((".", "!", "?")):
        written = "".join(source.split("\n")[line - first_line : line - first_line + 1])
        if text and " #" in written:
            warnings.append(
                LineWarning(line, "field", "` #` starts a comment and cuts the description")
            )
    if not text:
        warnings.append(
            LineWarning(line, "description", "no description, so a model cannot tell its use")
        )
    return text


def _manual_only(fields: Pairs, warnings: list[LineWarning]) -> bool:
    value = fields.get("disable-model-invocation") or fields.get("disable_model_invocation")
    if value is None:
        return False
    try:
        return values.flag(value)
    except ValueError as error:
        warnings.append(
            LineWarning(value.line, "field", f"disable-model-invocation: {error}; taken as false")
        )
        return False


def _tags(fields: Pairs) -> tuple[str, ...]:
    """From the top level, `metadata`, and any host's own table in `metadata`."""
    metadata = fields.get("metadata")
    inner = [value for _, value in metadata.pairs] if isinstance(metadata, Pairs) else []
    tables = (place for place in (fields, metadata, *inner) if isinstance(place, Pairs))
    return tuple(dict.fromkeys(tag for table in tables for tag in _quiet_names(table.get("tags"))))


def _keywords(fields: Pairs) -> tuple[str, ...]:
    """From the top level, `metadata` and `metadata.triggers`."""
    keywords: list[str] = []
    place: Value | None = fields
    for inner in ("metadata", "triggers", ""):
        if isinstance(place, Pairs):
            for key in ("keywords", "labels", "triggers"):
                keywords += _quiet_names(place.get(key))
            place = place.get(inner)
    return tuple(dict.fromkeys(keywords))


def _quiet_names(value: Value | None) -> tuple[str, ...]:
    """For keys that are the host's to complain about."""
    try:
        return values.names(value) if value else ()
    except ValueError:
        return ()
