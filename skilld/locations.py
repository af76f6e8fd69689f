"""Where the socket, the state and the configuration live: a flag, a variable, else a default.

Hooks import this on every call, so it needs nothing but `os`.
"""

import os

LEDGER_NAME = "accounting.jsonl"
SPOOL_NAME = "spool"
# Not `.jsonl`, which a daemon that knows no turns would set aside as unreadable.
SPOOLED_TURN_SUFFIX = ".turn"
SPOOL_SUFFIXES = (".jsonl", SPOOLED_TURN_SUFFIX)


def default_socket_folder() -> str:
    """Cron sets neither XDG_RUNTIME_DIR nor TMPDIR, and /run/user vanishes at logout."""
    return f"/tmp/skilld-{os.getuid()}"


def default_socket_path() -> str:
    return os.path.join(default_socket_folder(), "skilld.sock")


def socket_path(flag: str | None = None) -> str:
    return _chosen(flag, "SKILLD_SOCKET") or default_socket_path()


def state_folder(flag: str | None = None) -> str:
    return _chosen(flag, "SKILLD_STATE") or _under("XDG_STATE_HOME", "~/.local/state", "skilld")


def named_config_path(flag: str | None = None) -> str | None:
    """The configuration that the user asked for, which therefore has to exist."""
    return _chosen(flag, "SKILLD_CONFIG")


def config_path(flag: str | None = None) -> str:
    return named_config_path(flag) or _under("XDG_CONFIG_HOME", "~/.config", "skilld/skilld.toml")


def _chosen(flag: str | None, variable: str) -> str | None:
    path = flag or os.environ.get(variable)
    return os.path.abspath(os.path.expanduser(path)) if path else None


def _under(variable: str, default: str, name: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(default), name)
