"""Installs skilld as an extension of Gemini CLI, which changes no file of the user's."""

import json
import shlex
from pathlib import Path
from typing import Any

from skilld.hosts.gemini_cli.adapter.events import HANDLERS
from skilld.hosts.gemini_cli.adapter.lane import pass_name
from skilld.hosts.gemini_cli.declaration import DECLARATION
from skilld.hosts.gemini_cli.hook import PID_VARIABLE
from skilld.hosts.gemini_cli.settings import setting
from skilld.hosts.install import bundle
from skilld.hosts.install.hooks_edit import cannot_start_command, python_command
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Setup

# A hook that times out lets its call through, so it must outlast any wait in a queue.
WAITING_MS = 86_400_000
BRIEF_MS = {"SessionEnd": 30_000, "Notification": 30_000}


class _GeminiCli(Setup):
    declaration = DECLARATION
    folder = "extensions/skilld"
    starts_python = True

    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        folder = home / self.folder
        command = python_command(folder, receipt, "skilld.hosts.gemini_cli.hook")
        hooks = {event: [{"hooks": [_hook(event, command, folder)]}] for event in HANDLERS}
        sources = bundle.sources("hosts/gemini_cli/hook.py")
        return {
            "gemini-extension.json": json.dumps({"name": "skilld", "version": "1.0.0"}).encode(),
            "hooks/hooks.json": json.dumps({"hooks": hooks}, indent=2).encode(),
            **{f"adapter/{name}": content for name, content in sources.items()},
        }

    def obstacle(self, home: Path) -> str | None:
        if setting(home / "settings.json", "hooksConfig", "enabled") is False:
            return f"Remove `hooksConfig.enabled` from {home / 'settings.json'}."
        rules = setting(home / "extensions/extension-enablement.json", "skilld", "overrides")
        if isinstance(rules, list) and any(str(rule).startswith("!") for rule in rules):
            return "The extension is disabled. Run `gemini extensions enable skilld`."
        return None


def _hook(event: str, command: str, folder: Path) -> dict[str, Any]:
    """Any exit status above 1 would deny the call, such as that of a Python that is gone."""
    fallback = cannot_start_command(DECLARATION.name) if event == "BeforeAgent" else "true"
    line = f"{PID_VARIABLE}=$PPID {command} 2>/dev/null || {fallback}"
    if event == "BeforeModel":
        file = f"{shlex.quote(str(folder))}/{pass_name('$GEMINI_SESSION_ID', '$PPID')}"
        line = f"{{ [ -s {file} ] && true >{file}; }} 2>/dev/null || {line}"
    timeout = BRIEF_MS.get(event, WAITING_MS)
    return {"name": "skilld", "type": "command", "command": line, "timeout": timeout}


SETUP = _GeminiCli()
