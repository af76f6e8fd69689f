"""Reads Gemini CLI's settings, which are JSON with comments."""

import json
import re
from pathlib import Path

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def setting(path: Path, table: str, key: str) -> object:
    """`None` if it is not set, or if the file cannot be read."""
    try:
        text = _STRING_OR_COMMENT.sub(r"\1", path.read_text("utf-8-sig"))
        return json.loads(text)[table][key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
