"""Reads `skilld.toml`, and explains what is wrong with a bad one."""

import os
import re
import tomllib
from contextlib import suppress
from typing import Any, Final

import msgspec

from skilld import decoding, locations
from skilld.config import Config
from skilld.errors import UsageError

MAX_CONFIG_BYTES: Final = 1024 * 1024
MAX_KEY_PARTS: Final = 32

# tomllib takes quadratic time and memory over the parts of one dotted key.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}"""
)
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)

# What a line that is not TOML looks like, and how to mend it. The first match is given.
_MISTAKES = (
    (r"[\u2018\u2019\u201c-\u201e\u00ab\u00bb]", 'replace the curly quotes with straight ones (")'),
    (r"[^\S \t]|[\u200b\ufeff]", "replace the no-break or invisible space with a plain one"),
    (r'"[^"]*\\', "inside double quotes a backslash is an escape; use single quotes"),
    (r"^\s*\[[^\"']*[*?/:]", 'put the name in quotes, as in [skills."blog-*"]'),
    (r"^\s*```", "remove the Markdown fence"),
    (r"^\s*(;|//)", "a comment starts with #"),
    (r"^\s*[\w.-]+\s*:", "write `key = value`, with = and not a colon"),
    (r"=\s*(\d[\d_.]*([, ]\d| ?[a-zA-Z%])|\$|[.0]\d)", 'write a plain number, or quote it: "8k"'),
    (r"(?i)=\s*(true|false|yes|no|on|off)\s*$", "write true or false, in lower case"),
    (r"=\s*\[?\s*[^\W\d]", "put text in quotes"),
)


def load_config(flag: str | None = None) -> Config:
    """Read the configuration that `--config` or the environment names, else the user's own.

    Raises:
        UsageError: the file is unreadable or invalid, or was named and does not exist.
    """
    return parse_config(read_config(flag), locations.config_path(flag))


def read_config(flag: str | None) -> bytes:
    path = locations.config_path(flag)
    if not os.path.lexists(path) and locations.named_config_path(flag) is None:
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def parse_config(data: bytes, path: str) -> Config:
    """The settings in `data`. No message quotes a value, since a URL may hold a password.

    Raises:
        UsageError: naming `path`, and the line or the keys that are wrong.
    """
    if len(data) > MAX_CONFIG_BYTES:
        raise UsageError(f"{path}: over the limit of {MAX_CONFIG_BYTES:,} bytes")
    text, not_utf8, bad_line = decoding.decode(data)
    if bad_line and not _is_harmed_only_in_comments(text, path):
        raise UsageError(f"{path}:{bad_line}: the file is {not_utf8}; save it as UTF-8")
    table = _table(text, path)
    # A project's path may begin with `~`, which is valid as it stands and still needs respelling.
    with suppress(msgspec.ValidationError):
        if "project" not in text:
            return msgspec.convert(table, Config)
    # Most files need neither, and every command pays for an import.
    from skilld.config.faults import faults
    from skilld.config.spellings import respelled

    table = respelled(table, Config)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(table, Config)
    raise UsageError("\n".join(f"{path}: {fault}" for fault in faults(table, Config)))


def _is_harmed_only_in_comments(text: str, path: str) -> bool:
    with suppress(UsageError):
        return "\ufffd" not in repr(_table(text, path))
    return False


def _table(text: str, path: str) -> dict[str, Any]:
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise UsageError(f"{path}:{line}: a key has more than {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}:{_syntax_fault(text, str(error))}") from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply") from None
    except ValueError:
        raise UsageError(f"{path}: a number has too many digits") from None


def _syntax_fault(text: str, complaint: str) -> str:
    lines = text.rstrip("\n").split("\n")
    position = _POSITION.fullmatch(complaint)
    number = min(int(position[2]), len(lines)) if position and position[2] else len(lines)
    problem = position[1] if position else complaint
    if problem.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
        return f"{number}: this key or table is given twice"
    line = lines[number - 1][:500]
    advice = next((advice for shape, advice in _MISTAKES if re.search(shape, line)), None)
    return f"{number}: not TOML ({problem[:1].lower()}{problem[1:]})" + (
        f"; {advice}" if advice else ""
    )
