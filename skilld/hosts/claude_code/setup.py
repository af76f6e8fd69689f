"""Adds skilld's hooks to Claude Code's user settings, takes them out, and reports on them."""

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from skilld.errors import SkilldError, UsageError
from skilld.files import replace_file
from skilld.hosts.claude_code import settings as user_settings
from skilld.hosts.claude_code.events import DELEGATING_TOOLS, HANDLERS
from skilld.hosts.claude_code.session import PROFILE
from skilld.hosts.claude_code.settings import MARK, Json
from skilld.hosts.install import bundle, undo
from skilld.hosts.install.contract import Condition, Installation, Request

RECEIPT_VERSION = 1
MATCHERS = {"PostToolUse": "|".join(DELEGATING_TOOLS)}
WAITING_EVENTS = (
    "UserPromptSubmit",
    "UserPromptExpansion",
    "PreToolUse",
    "PostToolBatch",
    "SubagentStart",
    "SubagentStop",
    "Stop",
)
# In seconds. A hook that times out lets its call through, so it must outlast any wait in a queue.
WAITING: Json = {"timeout": 86_400, "statusMessage": "Asking skilld"}
BRIEF: Json = {"timeout": 30}

_START = (
    f'import sys;sys.path.append(sys.argv[1]+"/adapter");import {MARK} as h;h.main(*sys.argv[1:])'
)
_BROKEN = {
    "systemMessage": "skilld: its hooks cannot start, so work is ungoverned. "
    "Run `skilld attach claude-code` again."
}


@dataclass
class _Receipt:
    """What `attach` chose and changed, which the settings alone do not show."""

    v: int = RECEIPT_VERSION
    python: str = ""
    socket: str | None = None
    state: str | None = None
    made_settings: bool = False
    overrides: dict[str, str] = field(default_factory=dict)


def attach(request: Request) -> list[str]:
    _check(request)
    with _blamed():
        earlier, (before, layout) = _receipt(), _read()
        made_settings = earlier.made_settings or not _settings_path().exists()
        receipt = _Receipt(RECEIPT_VERSION, _python(), request.socket, request.state, made_settings)
        wanted = earlier.overrides if request.overrides is None else request.overrides
        after, receipt.overrides = user_settings.with_overrides(
            user_settings.with_hooks(before, _hooks(receipt)), earlier.overrides, wanted
        )
        files = _files()
        if after == before and receipt == earlier and bundle.is_installed(_adapter(), files):
            return [f"{PROFILE}: already attached", *_remarks(after, request, receipt)]
        if request.dry_run:
            return [f"{PROFILE}: would install {_folder()}", *_changes(before, after)]
        original = _original(before, layout, earlier)
        _folder().mkdir(parents=True, exist_ok=True)
        bundle.install(_adapter(), files)
        replace_file(_receipt_path(), json.dumps(asdict(receipt)).encode())
        edited = user_settings.render(after, layout)
        undo.keep(_folder(), original, edited)
        undo.put(_settings_path(), edited)
    return [
        f"{PROFILE}: attached ({_settings_path()})",
        *_remarks(after, request, receipt),
        "Restart any Claude Code session that is running.",
    ]


def detach(request: Request) -> list[str]:
    _check(request)
    with _blamed():
        receipt, (before, layout) = _receipt(), _read()
        after = _without_ours(before, receipt)
        if after == before and not os.path.lexists(_folder()):
            return [f"{PROFILE}: not attached"]
        if request.dry_run:
            return [f"{PROFILE}: would remove {_folder()}", *_changes(before, after)]
        undo.put(_settings_path(), _original(before, layout, receipt))
        bundle.remove(_folder())
    return [f"{PROFILE}: detached"]


def _without_ours(settings: Json, receipt: _Receipt) -> Json:
    bare = user_settings.with_hooks(settings, {})
    return user_settings.with_overrides(bare, receipt.overrides, {})[0]


def _original(settings: Json, layout: user_settings.Layout, receipt: _Receipt) -> bytes | None:
    """The settings file as it would be had skilld never been attached."""
    current, bare = undo.content_of(_settings_path()), _without_ours(settings, receipt)
    if bare == settings:
        return current
    is_all_ours = not bare and receipt.made_settings and not _settings_path().is_symlink()
    otherwise = None if is_all_ours else user_settings.render(bare, layout)
    return undo.original(_folder(), current, otherwise)


def inspect() -> list[Installation]:
    if not _home().is_dir():
        return []
    with _blamed():
        receipt, (settings, _) = _receipt(), _read()
        return [Installation(PROFILE, _home(), _condition(settings, receipt), receipt.socket)]


def _condition(settings: Json, receipt: _Receipt) -> Condition:
    ours = user_settings.our_hooks(settings)
    if not ours:
        return "not attached"
    if settings.get("disableAllHooks"):
        return "disabled"
    is_whole = os.access(receipt.python, os.X_OK) and bundle.is_installed(_adapter(), _files())
    return "current" if is_whole and ours == _hooks(receipt) else "outdated"


def _hooks(receipt: _Receipt) -> dict[str, list[Json]]:
    places = [str(_folder()), receipt.socket or "", receipt.state or ""]
    command = shlex.join([receipt.python, "-I", "-S", "-c", _START, *places])
    hooks = {}
    for event in HANDLERS:
        # Exit status 2 would deny the call, and any other failure would be shown at every call.
        fallback = shlex.join(["echo", json.dumps(_BROKEN)]) if event == "SessionStart" else "true"
        manner = WAITING if event in WAITING_EVENTS else BRIEF
        hook = {"type": "command", "command": f"{command} || {fallback}", **manner}
        matcher = {"matcher": MATCHERS[event]} if event in MATCHERS else {}
        hooks[event] = [{**matcher, "hooks": [hook]}]
    return hooks


def _python() -> str:
    """The interpreter under any virtual environment, which an upgrade of skilld may replace."""
    base: str = getattr(sys, "_base_executable", "")
    return base if os.access(base, os.X_OK) else sys.executable


def _files() -> bundle.Files:
    sources = bundle.sources("hosts/claude_code/hook.py")
    return {f"skilld/{name}": content for name, content in sources.items()}


def _remarks(settings: Json, request: Request, receipt: _Receipt) -> list[str]:
    lines = []
    if request.overrides is not None:
        lines += [f"  {name}: {value}" for name, value in receipt.overrides.items()]
        lines += [] if receipt.overrides else ["  No tier hides any of your skills."]
    if settings.get("disableAllHooks"):
        lines.append("Nothing is governed until you remove `disableAllHooks` from the settings.")
    return lines


def _changes(before: Json, after: Json) -> list[str]:
    """In words, since a diff could show an API key."""
    lines = []
    old, new = user_settings.our_hooks(before), user_settings.our_hooks(after)
    if old != new:
        verb = "remove" if not new else "renew" if old else "add"
        lines.append(f"    {verb} skilld's hooks for {', '.join(new or old)}")
    old, new = (settings.get("skillOverrides") or {} for settings in (before, after))
    lines += [f"    - skillOverrides.{name}" for name in old if name not in new]
    lines += [f"    + skillOverrides.{n}: {new[n]}" for n in new if new[n] != old.get(n)]
    return [f"  and change {_settings_path()}:", *lines] if lines else []


def _check(request: Request) -> None:
    for name in request.profiles:
        if name != PROFILE:
            raise UsageError(f"Claude Code has no profile `{name}`. Its only one is `{PROFILE}`.")


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def _settings_path() -> Path:
    return _home() / "settings.json"


def _folder() -> Path:
    return _home() / "skilld"


def _adapter() -> Path:
    return _folder() / "adapter"


def _receipt_path() -> Path:
    return _folder() / "receipt.json"


def _read() -> tuple[Json, user_settings.Layout]:
    try:
        with _settings_path().open("rb") as file:
            return user_settings.parse(file.read(user_settings.MAX_BYTES + 1))
    except FileNotFoundError:
        return user_settings.parse(b"")


def _receipt() -> _Receipt:
    try:
        receipt = _Receipt(**json.loads(_receipt_path().read_bytes()))
    except (OSError, ValueError, TypeError):
        return _Receipt()
    return receipt if receipt.v == RECEIPT_VERSION else _Receipt()


@contextlib.contextmanager
def _blamed() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{_settings_path()}: {error}") from None
    except OSError as error:
        raise SkilldError(f"{error.filename or _home()}: {error.strerror}") from None
