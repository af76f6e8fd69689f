"""Finds loads in shell commands, for a host whose model has no tool for skills."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SKILL_FILE = "SKILL.md"
_READERS = ("cat", "sed", "head", "nl", "bat", "less", "more")
_MAX_COMMAND_CHARS = 20_000


def skill_reads(command: str) -> list[str]:
    """The path of each SKILL.md that a shell command prints from its start."""
    if SKILL_FILE not in command:
        return []
    folder, paths = "", []
    for program, *words in _simple_commands(command[:_MAX_COMMAND_CHARS]):
        if program == "cd" and words:
            folder = os.path.join(folder, _expanded(words[-1]))
        elif _prints_start(os.path.basename(program), words):
            files = (word for word in words if os.path.basename(word) == SKILL_FILE)
            paths += [os.path.join(folder, _expanded(file)) for file in files]
    return list(dict.fromkeys(paths))


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Those whose output is not sent to a file. What follows a here-document may be its text."""
    import shlex

    lexer = shlex.shlex(command.replace("\\\n", ""), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if word.startswith("<<"):
                return
            if not word or word.strip("();|&\n"):
                words.append(word)
                continue
            if _is_shown(words):
                yield words
            words = []
    except ValueError:
        return  # A quote is left open.
    if _is_shown(words):
        yield words


def _is_shown(words: list[str]) -> bool:
    pairs = zip(words, words[1:], strict=False)  # noqa: RUF007 - no import, for the hook's start-up
    return bool(words) and not any(b in (">", ">>", "&>") and a != "2" for a, b in pairs)


def _prints_start(program: str, words: list[str]) -> bool:
    """A model reads a long file in parts, and only the first is a load."""
    if program != "sed":
        return program in _READERS
    is_edit = any(word.startswith(("-i", "--in-place")) for word in words)
    starts = (word.partition(",")[0] for word in words if word.endswith("p"))
    return not is_edit and not any(start.isdecimal() and start != "1" for start in starts)


def _expanded(path: str) -> str:
    return os.path.expanduser(os.path.expandvars(path))
