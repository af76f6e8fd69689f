"""The last `skilld.toml` that the daemon accepted, for when the file has since gone bad."""

import contextlib
from pathlib import Path
from typing import Final

from skilld import locations
from skilld.config import Config
from skilld.config.file import load_config, parse_config, read_config
from skilld.errors import UsageError
from skilld.files import replace_file

# The file's path on the first line, and then its bytes.
COPY_NAME: Final = "last-good-config-v1"


class ConfigFile:
    """The file that `--config` or the environment names, else the user's own."""

    def __init__(self, flag: str | None, state: str | None) -> None:
        self.path = locations.config_path(flag)
        self._flag = flag
        self._copy = Path(locations.state_folder(state), COPY_NAME)
        self._heading = f"{self.path!a}\n".encode()
        self._loaded: bytes | None = None

    def load(self) -> Config:
        """Raises: UsageError, if the file is unreadable or invalid."""
        data = read_config(self._flag)
        config = parse_config(data, self.path)
        self._loaded = data
        return config

    def peek(self) -> Config:
        """The same, for a file that is not about to be put in force."""
        return load_config(self._flag)

    def keep(self) -> None:
        """What was last loaded is now in force. The copy is private, since it may hold secrets."""
        if self._loaded is not None and self._loaded != self._kept():
            with contextlib.suppress(OSError):  # A full disk is reported by what else it breaks.
                replace_file(self._copy, self._heading + self._loaded)

    def last_good(self) -> Config | None:
        with contextlib.suppress(UsageError):
            if (data := self._kept()) is not None:
                return parse_config(data, self.path)
        return None

    def _kept(self) -> bytes | None:
        with contextlib.suppress(OSError):
            if (copy := self._copy.read_bytes()).startswith(self._heading):
                return copy.removeprefix(self._heading)
        return None
