"""How governed work in an agent's shell finds the run that is waiting for it.

The environment cannot say: Hermes restores one snapshot of it for all its conversations, and
Claude Code's hooks could change a command only by changing what the user is asked to permit. So
an adapter leaves a file for the length of each call, and a command knows its own by the host
being among its ancestors, and the call's words being on their command lines.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from zlib import crc32

from ..locations import state_folder
from .link import RUN_VARIABLE
from .spool import new_key
from .wire import dumps

# A process's parent and command line.
Describe = Callable[[int], tuple[int, str]]

FOLDER_NAME = "shell-calls"
VERSION = 1
MAX_COMMAND_CHARS = 4096
MAX_ANCESTORS = 64
# Only a host that was killed leaves a file for this long.
KEEP_SECONDS = 86_400
PROC = "/proc"


class ShellCall(NamedTuple):
    """The run that waits for a command, and the live skills of its turn."""

    run: str
    skills: list[str]


def announce(state: str | None, pid: int, command: str, run: str, skills: list[str]) -> str | None:
    """Returns the file to `withdraw`, or `None` if it cannot be written."""
    folder = os.path.join(state_folder(state), FOLDER_NAME)
    path = os.path.join(folder, new_key())
    words = list(dict.fromkeys(_words(command[:MAX_COMMAND_CHARS])))
    if len(command) > MAX_COMMAND_CHARS:
        del words[-1:]  # It may have been cut.
    call = {"v": VERSION, "pid": pid, "words": words, "run": run, "skills": skills}
    call["outer"] = os.environ.get(RUN_VARIABLE)
    try:
        os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(path, "xb") as file:
            file.write(dumps(call))
    except OSError:
        return None
    forget_old(folder, KEEP_SECONDS)
    return path


def withdraw(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


def caller_of(state: str | None, pid: int | None = None) -> str | None:
    """The run that waits for that process, by default this one: an agent's, or a `skilld run`."""
    caller = find_caller(state, pid)
    return caller.run if caller else os.environ.get(RUN_VARIABLE) or None


def find_caller(state: str | None, pid: int | None = None) -> ShellCall | None:
    """The shell call that started the process."""
    calls = _announced(os.path.join(state_folder(state), FOLDER_NAME))
    if not calls:
        return None
    pid, seen = pid or os.getpid(), set[int]()
    try:
        describe = _from_proc if os.path.exists(f"{PROC}/self/stat") else _from_ps()
        for _ in range(MAX_ANCESTORS):
            pid, command_line = describe(pid)
            seen.update(_words(command_line))
            ours = [call for call in calls if call["pid"] == pid and seen.issuperset(call["words"])]
            if ours:
                call = max(ours, key=lambda call: len(call["words"]))
                # A variable that the host does not have was set by a run in between.
                is_nearest = os.environ.get(RUN_VARIABLE) in (None, "", call.get("outer"))
                return ShellCall(call["run"], call["skills"]) if is_nearest else None
    except (OSError, LookupError, ValueError):
        pass  # The first process has no parent, and any other may have just ended.
    return None


def _words(text: str) -> list[int]:
    """Hosts quote a command and add to it. Checksums keep its text out of the file."""
    spaced = "".join(c if c.isascii() and c.isalnum() else " " for c in text)
    return [crc32(word.encode()) for word in spaced.split()]


def _announced(folder: str) -> list[dict[str, Any]]:
    calls = []
    for path in _files(folder):
        try:
            with open(path, "rb") as file:
                call = json.loads(file.read())
            if call["v"] == VERSION and call.keys() >= {"pid", "words", "run", "skills"}:
                calls.append(call)
        except (OSError, ValueError, LookupError, TypeError):
            continue  # Another call is beginning or ending.
    return calls


def forget_old(folder: str, keep_seconds: float) -> None:
    """Remove the files that nobody has written to for that long."""
    for path in _files(folder):
        try:
            if time.time() - os.stat(path).st_mtime > keep_seconds:
                os.unlink(path)
        except OSError:
            continue


def _files(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []


def _from_proc(pid: int) -> tuple[int, str]:
    with open(f"{PROC}/{pid}/stat", "rb") as stat, open(f"{PROC}/{pid}/cmdline", "rb") as words:
        return int(stat.read().rpartition(b")")[2].split()[1]), words.read().decode("latin-1")


def _from_ps() -> Describe:
    import subprocess

    command = ["ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args="]
    listing = subprocess.run(command, capture_output=True, check=False).stdout.decode("latin-1")
    # macOS writes a newline in a command as `\012`, which would run into the next word.
    rows = re.findall(r"^ *(\d+) +(\d+) (.*)", re.sub(r"\\01[12]", " ", listing), re.MULTILINE)
    return {int(pid): (int(parent), line) for pid, parent, line in rows}.__getitem__
