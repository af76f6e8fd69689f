"""Adds skilld's hooks to Claude Code's user settings, takes them out, and reports on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from skilld.client.link import is_on
from skilld.hosts.claude_code.adapter.events import ATTENDED_VARIABLE, DELEGATING_TOOLS, HANDLERS
from skilld.hosts.claude_code.declaration import DECLARATION
from skilld.hosts.claude_code.settings import MARK, SettingsEdit, users_overrides
from skilld.hosts.install import bundle, json_edit
from skilld.hosts.install.edit import blamed_on
from skilld.hosts.install.hooks_edit import Hooks, cannot_start_command, python_command
from skilld.hosts.install.json_edit import Json
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Request, Setup

if TYPE_CHECKING:
    from skilld.config import Config

MATCHERS = {"PostToolUse": "|".join(DELEGATING_TOOLS)}
WAITING_EVENTS = (
    "UserPromptSubmit",
    "UserPromptExpansion",
    "PreToolUse",
    "PostToolBatch",
    "SubagentStop",
    "Stop",
)
# In seconds. A hook that times out lets its call through, so it must outlast any wait in a queue.
WAITING: Json = {"timeout": DECLARATION.longest_wait_seconds, "statusMessage": "Asking skilld"}
BRIEF: Json = {"timeout": 30}

# On a terminal this hook would start a process for every line of a reply.
GUARDS = {"MessageDisplay": f'[ "${ATTENDED_VARIABLE}" = 1 ] || '}


class _ClaudeCode(Setup):
    declaration = DECLARATION
    folder = "skilld"
    code_folder = "adapter"
    starts_python = True

    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        return bundle.sources("hosts/claude_code/hook.py")

    def edits(self, home: Path, receipt: Receipt, earlier: Receipt) -> list[SettingsEdit]:
        hooks = _hooks(home / self.folder, receipt)
        quota = python_command(home / self.folder, receipt, MARK, "pass_on_quota")
        return [SettingsEdit(home, hooks, receipt.overrides, earlier.overrides, quota)]

    def is_attached(self, home: Path) -> bool:
        with _settings(home) as (edit, settings):
            return bool(edit.ours(settings))

    def obstacle(self, home: Path) -> str | None:
        with _settings(home) as (edit, settings):
            variables = settings.get("env")
            if isinstance(variables, dict) and is_on(str(variables.get("SKILLD_DISABLE", ""))):
                return f"Remove SKILLD_DISABLE from `env` in {edit.path}."
            is_off = settings.get("disableAllHooks")
            return f"Remove `disableAllHooks` from {edit.path}." if is_off else None

    def remarks(self, request: Request, receipt: Receipt) -> list[str]:
        if request.overrides is None:
            return []
        lines = [f"  {name}: {value}" for name, value in receipt.overrides.items()]
        return lines or ["  No tier hides any of your skills."]

    def tier_overrides(self, config: "Config") -> dict[str, str]:
        # The catalog is slow to import, and nothing else here needs it.
        from skilld.hosts.claude_code.overrides import tier_overrides

        return tier_overrides(config)

    def receipt(self, home: Path, request: Request, earlier: Receipt) -> Receipt:
        wanted = earlier.overrides if request.overrides is None else request.overrides
        with _settings(home) as (_, settings):
            theirs = users_overrides(settings, earlier.overrides)
        ours = {name: value for name, value in wanted.items() if name not in theirs}
        return replace(super().receipt(home, request, earlier), overrides=ours)


@contextmanager
def _settings(home: Path) -> Iterator[tuple[SettingsEdit, Json]]:
    edit = SettingsEdit(home, {}, {}, {})
    with blamed_on(edit.path):
        yield edit, json_edit.parse(edit.read())[0]


def _hooks(folder: Path, receipt: Receipt) -> Hooks:
    command = python_command(folder, receipt, MARK)
    hooks = {}
    for event in HANDLERS:
        # Exit status 2 would deny the call, and any other failure would be shown at every call.
        fallback = cannot_start_command(DECLARATION.name) if event == "SessionStart" else "true"
        manner = WAITING if event in WAITING_EVENTS else BRIEF
        line = f"{GUARDS.get(event, '')}{command} || {fallback}"
        hook = {"type": "command", "command": line, **manner}
        matcher = {"matcher": MATCHERS[event]} if event in MATCHERS else {}
        hooks[event] = [{**matcher, "hooks": [hook]}]
    return hooks


SETUP = _ClaudeCode()
