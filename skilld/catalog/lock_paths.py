"""Turns paths as people write them into the absolute ones that the kernel compares."""

import os
import re
from collections.abc import Iterable
from typing import Final

from msgspec import structs

from skilld.model import Manifest

# A glob, or a placeholder as in people/<name>.md or notes/{date}.md.
_PATTERN: Final = re.compile(r"[*?\[{<\0]")
# Few paths are deeper, and following one takes time in the square of its depth.
_USUAL_DEPTH: Final = 32


def resolve(paths: Iterable[str], workdir: str | None, lock_root: str | None) -> tuple[str, ...]:
    """The daemon's own working folder plays no part: it would differ from one start to the next."""
    home = os.path.expanduser("~")
    root = os.path.join("/", home, os.path.expanduser(lock_root or "~"))
    return tuple(dict.fromkeys(_resolve(path, workdir or root, root) for path in paths))


def resolved(manifest: Manifest, workdir: str | None, lock_root: str | None) -> Manifest:
    """A path stays advisory only if no other entry leads to it."""
    paths = resolve(manifest.writes_to, workdir, lock_root)
    advisory: tuple[str, ...] = ()
    if manifest.advisory:
        others = (path for path in manifest.writes_to if path not in manifest.advisory)
        locked = resolve(others, workdir, lock_root)
        advisory = tuple(path for path in paths if path not in locked)
    return structs.replace(manifest, writes_to=paths, advisory=advisory)


def _resolve(path: str, workdir: str, root: str) -> str:
    base = workdir if path.partition("/")[0] == "." else root
    if pattern := _PATTERN.search(path):
        folder, slash, _ = path[: pattern.start()].rpartition("/")
        path = folder or slash
    literal = os.path.expanduser(path)
    # A link may point at a name that is not UTF-8, which JSON could not carry.
    return _followed(os.path.join(base, literal)).encode(errors="replace").decode()


def _followed(path: str) -> str:
    """What cannot be followed, such as too long a chain of links, is locked by its own name."""
    try:
        *upper, rest = path.split("/", _USUAL_DEPTH)
        if len(upper) == _USUAL_DEPTH and ".." not in rest:
            folder = os.path.realpath("/".join(upper) or "/")
            if not os.path.lexists(folder):  # Then there is no link below it.
                return os.path.normpath(f"{folder}/{rest}")
        return os.path.realpath(path)
    except (RecursionError, OSError, ValueError):
        return os.path.normpath(path)
