"""Writing the files that people own, such as a host's settings."""

import os
import shutil
from pathlib import Path


def is_same_path(path: str | Path, other: str | Path) -> bool:
    """Whether both lead to one place. Neither needs to exist."""
    return os.path.realpath(path) == os.path.realpath(other)


def replace_file(path: Path, content: bytes, new_mode: int = 0o600) -> None:
    """Write whole or not at all, through a symlink, keeping the file's mode and owner.

    A file that did not exist gets `new_mode`, less the umask.
    """
    path = Path(os.path.realpath(path))
    exists = path.exists()
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    # The old file may hold a secret, so its draft is private until it is given that file's mode.
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if exists else new_mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if exists:
            shutil.copymode(path, draft)
        if os.geteuid() == 0:
            owner = (path if exists else path.parent).stat()
            os.chown(draft, owner.st_uid, owner.st_gid)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
