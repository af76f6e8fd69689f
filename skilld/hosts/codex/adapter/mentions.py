"""Finds the skills that a prompt names as `$name`, before Codex pastes them.

`$HOME` is no skill, and only the index in the transcript tells a hook which words are.
"""

from __future__ import annotations

import re

from ....tokens import estimate_tokens
from ...hooks.transcript import follow, new_cursor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hooks.session import Json

_INDEX = "<skills_instructions>"


def mentioned(prompt: str, transcript: str) -> dict[str, int]:
    """Each skill's length in tokens, by its name."""
    names = re.findall(r"\$([\w-]+(?::[\w-]+)?)", prompt)
    paths = _listed(transcript) if names else {}
    return {name: _tokens_in(paths[name]) for name in names if name in paths}


def _listed(transcript: str) -> dict[str, str]:
    paths: dict[str, str] = {}

    def take(row: Json) -> None:
        for part in row["payload"]["content"] if row["payload"]["role"] == "developer" else ():
            if (text := part["text"]).startswith(_INDEX):
                roots = dict(re.findall(r"(?m)^- `(\w+)` = `(.*)`$", text))
                for name, path in re.findall(r"(?m)^- (\S+): .*\(file: (.*)\)$", text):
                    root, slash, rest = path.partition("/")
                    paths[name] = roots.get(root, root) + slash + rest

    follow(transcript, new_cursor(), (_INDEX.encode(),), take)
    return paths


def _tokens_in(path: str) -> int:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return estimate_tokens(file.read())
    except OSError:
        return 0
