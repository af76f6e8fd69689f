"""Notes of how to take back an edit of a host's settings, to the byte.

Taking skilld's entries out again cannot tell a key that was empty from one that was absent, nor an
empty file from none. A note holds the stretch that the edit replaced, and no copy of the file.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from skilld.files import replace_file

NOTE_VERSION = 1


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def put(path: Path, content: bytes | None) -> None:
    """Give `path` that content, or remove it for `None`. A link stays a link."""
    if content is None and not path.is_symlink():
        path.unlink(missing_ok=True)
    elif content != content_of(path):
        replace_file(path, content or b"")


def keep(note_path: Path, original: bytes | None, edited: bytes) -> None:
    """Note the way back from `edited` to `original`, which is `None` for no file."""
    before = original or b""
    head = _shared_bytes(before, edited)
    tail = _shared_bytes(before[head:][::-1], edited[head:][::-1])
    note = {
        "v": NOTE_VERSION,
        "existed": original is not None,
        "sha256": hashlib.sha256(edited).hexdigest(),
        "start": head,
        "end": len(edited) - tail,
        "replaced": before[head : len(before) - tail].hex(),
    }
    replace_file(note_path, json.dumps(note).encode())


def original(note_path: Path, path: Path, bare: bytes, existed: bool) -> bytes | None:
    """`path` as it was before the noted edit, or `None` if there was no such file.

    If it has changed since, that is `bare`: its content with skilld's entries taken out.
    """
    current = content_of(path)
    if current is None:
        return None
    existed = existed or bare == current
    with suppress(OSError, ValueError, LookupError, TypeError):
        note = json.loads(note_path.read_bytes())
        if note["v"] == NOTE_VERSION:
            existed = existed or note["existed"]
            if note["sha256"] == hashlib.sha256(current).hexdigest():
                replaced = bytes.fromhex(note["replaced"])
                before = current[: note["start"]] + replaced + current[note["end"] :]
                return before if note["existed"] else None
    is_blank = b"".join(bare.split()) in (b"", b"{}")
    return None if is_blank and not existed and not path.is_symlink() else bare


def _shared_bytes(one: bytes, other: bytes) -> int:
    """The length of the start that both have."""
    shorter = min(len(one), len(other))
    return next((at for at in range(shorter) if one[at] != other[at]), shorter)
