"""Installs the plugin in Hermes' profiles, takes it out, and reports on it."""

import contextlib
import difflib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from skilld import __version__
from skilld.errors import SkilldError, UsageError
from skilld.hosts.hermes import config_edit
from skilld.hosts.install import bundle, undo
from skilld.hosts.install.contract import Condition, Installation, Request

LOCATIONS_NAME = "locations.json"
LOCATIONS_VERSION = 1
MANIFEST = f"""\
name: {config_edit.NAME}
version: "{__version__}"
description: Puts this profile's skills under the skilld daemon.
"""
ENTRY = f'''\
"""Written by `skilld attach hermes`, which replaces this folder each time."""

import json
import os

from .skilld.hosts.hermes import plugin


def register(ctx):
    with open(os.path.join(os.path.dirname(__file__), "{LOCATIONS_NAME}"), "rb") as file:
        chosen = json.load(file)
    plugin.register(
        ctx,
        socket=os.environ.get("SKILLD_SOCKET") or chosen["socket"],
        state=os.environ.get("SKILLD_STATE") or chosen["state"],
    )
'''


def attach(request: Request) -> list[str]:
    chosen = {"v": LOCATIONS_VERSION, "socket": request.socket, "state": request.state}
    files = _plugin_files() | {LOCATIONS_NAME: json.dumps(chosen).encode()}
    lines, changed = [], False
    for name, home, before, after in _planned(request, config_edit.enabled):
        if before == after and bundle.is_installed(_folder(home), files):
            lines.append(f"{name}: already attached")
        elif request.dry_run:
            lines += [f"{name}: would install {_folder(home)}", *_preview(home, before, after)]
        else:
            with _blamed_on(home):
                original = _original(home, before)
                bundle.install(_folder(home), files)
                undo.keep(_folder(home), original, after.encode())
                undo.put(_config(home), after.encode())
            lines.append(f"{name}: attached ({_folder(home)})")
            changed = True
    return lines + ["Restart any Hermes gateway or chat that is running."] * changed


def detach(request: Request) -> list[str]:
    lines, changed = [], False
    for name, home, before, after in _planned(request, config_edit.without_plugin):
        if before == after and not os.path.lexists(_folder(home)):
            lines.append(f"{name}: not attached")
        elif request.dry_run:
            lines += [f"{name}: would remove {_folder(home)}", *_preview(home, before, after)]
        else:
            with _blamed_on(home):
                undo.put(_config(home), _original(home, before))
                bundle.remove(_folder(home))
            with contextlib.suppress(OSError):
                _folder(home).parent.rmdir()  # Only if no other plugin is in it.
            lines.append(f"{name}: detached")
            changed = True
    return lines + ["Restart any Hermes gateway or chat that is running."] * changed


def inspect() -> list[Installation]:
    files = _plugin_files()
    return [
        Installation(name, home, _condition(home, files), _chosen_socket(home))
        for name, home in _profiles().items()
    ]


def _plugin_files() -> bundle.Files:
    sources = bundle.sources("hosts/hermes/plugin.py")
    files = {f"skilld/{name}": content for name, content in sources.items()}
    return files | {"plugin.yaml": MANIFEST.encode(), "__init__.py": ENTRY.encode()}


def _root() -> Path:
    return Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser().absolute()


def _profiles() -> dict[str, Path]:
    """A `HERMES_HOME` that is one profile's own folder means just that profile."""
    root = _root()
    if not root.is_dir():
        return {}
    if root.parent.name == "profiles":
        return {root.name: root}
    named = sorted(path for path in root.glob("profiles/[!.]*") if path.is_dir())
    # The name is the root's own, as it is for the catalog.
    return {"default": root, **{path.name: path for path in named if path.name != "default"}}


def _planned(request: Request, edit: Callable[[str], str]) -> list[tuple[str, Path, str, str]]:
    """Work out every edit before making any, so that one bad file leaves nothing half done."""
    profiles = _profiles()
    if not profiles:
        raise SkilldError(f"no Hermes home at {_root()}. Run `hermes` once, or set HERMES_HOME.")
    plans = []
    for name in dict.fromkeys(request.profiles or profiles):
        if name not in profiles:
            raise UsageError(f"Hermes has no profile `{name}`. It has: {', '.join(profiles)}.")
        with _blamed_on(profiles[name]):
            before = _read(profiles[name])
            plans.append((name, profiles[name], before, edit(before)))
    return plans


def _folder(home: Path) -> Path:
    return home / "plugins" / config_edit.NAME


def _config(home: Path) -> Path:
    return home / "config.yaml"


def _read(home: Path) -> str:
    return _config(home).read_bytes().decode() if _config(home).exists() else ""


def _original(home: Path, text: str) -> bytes | None:
    """The configuration `text` as it would be had the plugin never been attached."""
    try:
        bare = config_edit.without_plugin(text)
    except UsageError:
        bare = text  # The user enabled it, in a layout that only they can edit.
    was_there = bare or (not text and _config(home).exists())
    return undo.original(_folder(home), text.encode(), bare.encode() if was_there else None)


def _preview(home: Path, before: str, after: str) -> list[str]:
    """Without context lines, which could hold an API key."""
    diff = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))
    changes = [f"    {line}" for line in diff[2:] if not line.startswith("@@")]
    return [f"  and change {_config(home)}:", *changes] if changes else []


def _condition(home: Path, files: bundle.Files) -> Condition:
    if not _folder(home).exists():
        return "not attached"
    with _blamed_on(home):
        if not config_edit.is_enabled(_read(home)):
            return "disabled"
        is_whole = (_folder(home) / LOCATIONS_NAME).exists()
        return "current" if is_whole and bundle.is_installed(_folder(home), files) else "outdated"


def _chosen_socket(home: Path) -> str | None:
    try:
        socket = json.loads((_folder(home) / LOCATIONS_NAME).read_bytes())["socket"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return socket if isinstance(socket, str) else None


@contextlib.contextmanager
def _blamed_on(home: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise UsageError(f"{_config(home)}: not UTF-8. Save it as UTF-8.") from None
    except UsageError as error:
        raise UsageError(f"{_config(home)}: {error}") from None
    except OSError as error:
        raise SkilldError(f"{error.filename or home}: {error.strerror}") from None
