"""A copy of the modules that an adapter needs, so that it depends on no Python environment."""

import ast
import functools
import os
import re
import shutil
from pathlib import Path

Files = dict[str, bytes]

PACKAGE = Path(__file__).parents[2]

# Parsing whole files would hold the GIL in the daemon, whose checks come here.
_RELATIVE_IMPORT = re.compile(rb"(?m)^ *(from \.[\w.]* import (?:\([^)]*\)|.*))")
_JAVASCRIPT_IMPORT = re.compile(r"""(?m)^(?:import|export|\})[^"'\n]*from ["'](\.[^"']+)["']""")


def sources(entry: str) -> Files:
    """`entry`, a Python or JavaScript module within skilld, and all its relative imports reach.

    Each is under its path from above the package, such as `skilld/errors.py`.
    """
    files: Files = {}
    pending = [PACKAGE / entry]
    while pending:
        path = pending.pop()
        name = path.relative_to(PACKAGE.parent).as_posix()
        if name in files:
            continue
        files[name] = path.read_bytes()
        if path.suffix != ".py":
            imported = _JAVASCRIPT_IMPORT.findall(files[name].decode())
            pending += (Path(os.path.normpath(path.parent / module)) for module in imported)
            continue
        pending += _imported_by(path, files[name])
        # Blank, since a package's own imports may reach beyond what is copied.
        for folder in Path(name).parents[:-1]:
            files.setdefault((folder / "__init__.py").as_posix(), b"")
    return files


def is_installed(folder: Path, files: Files) -> bool:
    paths = {folder / name: content for name, content in files.items()}
    return all(path.is_file() and path.read_bytes() == content for path, content in paths.items())


def install(folder: Path, files: Files) -> None:
    """Replace `folder` once the copy is complete, so that a starting host never sees half."""
    draft, old = (folder.with_name(f".{folder.name}.{age}") for age in ("new", "old"))
    remove(draft)
    remove(old)
    try:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        if os.path.lexists(folder):
            folder.rename(old)  # Removing it takes long enough for a hook to find no adapter.
        draft.rename(folder)
    finally:
        remove(draft)
        remove(old)


def remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


@functools.cache
def _imported_by(path: Path, source: bytes) -> tuple[Path, ...]:
    files: list[Path] = []
    for node in ast.parse(b"\n".join(_RELATIVE_IMPORT.findall(source))).body:
        if isinstance(node, ast.ImportFrom):
            target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            modules = [target / alias.name for alias in node.names] if target.is_dir() else [target]
            files += (file for module in modules if (file := module.with_suffix(".py")).exists())
    return tuple(files)
