"""Whether events could be delivered, as far as can be told without sending one.

Nothing here quotes an address or a command's arguments, which may hold secrets.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from skilld.config import NotifySection
from skilld.daemon.notify.through_apprise import APPRISE
from skilld.protocol.checkup import Finding

PATIENCE_SECONDS: Final = 20
MEND: Final = "Correct [notify] in skilld.toml, and run `skilld reload`."

_ASSIGNMENT: Final = re.compile(r"\w+=")
_PLAIN_WORD: Final = re.compile(r"[\w./+@ -]+")


class Notify:
    """Apprise is slow to start, so addresses that it could read are not shown to it again."""

    def __init__(self) -> None:
        self._readable: tuple[str, ...] = ()

    def findings(self, section: NotifySection) -> Iterator[Finding]:
        if section.command and (fault := _command_fault(section.command)):
            yield Finding("notify", "problem", f"The notify command {fault}.", MEND)
        if section.urls and section.urls != self._readable:
            tried = _run(*APPRISE, given=json.dumps({"urls": section.urls}))
            if tried is None:
                return
            if tried.returncode:
                fault = tried.stdout.strip() or "Apprise cannot start"
                message = f"Not every event can reach [notify] urls: {fault}."
                yield Finding("notify", "problem", message, "" if "Install" in fault else MEND)
            else:
                self._readable = section.urls


def _command_fault(command: str | tuple[str, ...]) -> str | None:
    if "\0" in "".join(command):
        return "holds a NUL character"
    if not isinstance(command, str):
        missing = [] if shutil.which(command[0]) else [command[0]]
        if missing and " " in command[0] and not os.path.exists(command[0]):
            return "has a space in its program's name: give each word as an item of the list"
    elif _fails("/bin/sh", "-n", "-c", command):
        return "is not valid for /bin/sh"
    else:
        missing = [program for program in _programs(command) if not _shell_finds(program)]
    if not missing:
        return None
    fault = "is not executable" if os.path.isfile(missing[0]) else "does not exist"
    return f"`{missing[0]}` {fault}"


def _programs(script: str) -> Iterator[str]:
    """Those of its first pipeline. What follows that may depend on what it did."""
    words = shlex.shlex(script, posix=True, punctuation_chars=True)
    words.whitespace_split, is_program = True, True
    with suppress(ValueError):
        for word in words:
            if word in (";", "&&", "||", "&", "(", "<<") or word.startswith("PATH="):
                return
            if is_program and not _ASSIGNMENT.match(word):
                program = os.path.expandvars(os.path.expanduser(word))
                if not _PLAIN_WORD.fullmatch(program):
                    return
                yield program
                is_program = False
            is_program |= word == "|"


def _shell_finds(program: str) -> bool:
    if shutil.which(program):
        return True
    return "/" not in program and not _fails("/bin/sh", "-c", 'command -v -- "$0"', program)


def _fails(*words: str) -> bool:
    done = _run(*words)
    return done is not None and done.returncode != 0


def _run(*words: str, given: str = "") -> "subprocess.CompletedProcess[str] | None":
    """`None` if the machine is too busy to tell."""
    try:
        return subprocess.run(
            words, input=given, capture_output=True, errors="replace", timeout=PATIENCE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
