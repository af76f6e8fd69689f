"""Adds skilld's hooks to Codex and has it trust them, takes them out, and reports on them."""

from pathlib import Path

from skilld.hosts.codex import trust
from skilld.hosts.codex.adapter.events import HANDLERS
from skilld.hosts.codex.declaration import DECLARATION
from skilld.hosts.install import bundle
from skilld.hosts.install.edit import Edit, blamed_on
from skilld.hosts.install.hooks_edit import HooksEdit, python_command
from skilld.hosts.install.json_edit import table_at
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Request, Setup

MARK = "skilld.hosts.codex.hook"
# A hook that times out lets its call through, so most must outlast any wait in a queue.
BRIEF_SECONDS = {"SessionEnd": 3, "PermissionRequest": 30}


class _Codex(Setup):
    declaration = DECLARATION
    folder = "skilld"
    code_folder = "adapter"
    starts_python = True

    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        return bundle.sources("hosts/codex/hook.py")

    def edits(self, home: Path, receipt: Receipt, earlier: Receipt) -> list[Edit]:
        # With `exec`, the hook's parent is Codex. If it cannot start, Codex says so and goes on.
        command = f"exec {python_command(home / self.folder, receipt, MARK)}"
        wanted = {}
        for event in HANDLERS:
            timeout = BRIEF_SECONDS.get(event, DECLARATION.longest_wait_seconds)
            hook = {"type": "command", "command": command, "timeout": timeout}
            wanted[event] = [{"hooks": [hook]}]
        hooks = HooksEdit(home / "hooks.json", MARK, wanted)
        return [hooks, trust.TrustEdit(hooks)]

    def obstacle(self, home: Path) -> str | None:
        edit = trust.TrustEdit(HooksEdit(home / "hooks.json", MARK, {}))
        with blamed_on(edit.path):
            features, hooks = table_at(trust.parse(edit.read()), "features"), edit.installed()
        if features.get("hooks") is False:
            return f"Remove `hooks = false` from the features in {edit.path}."
        if any(table.get("trusted_hash") != digest for digest, table in hooks):
            return "Codex does not trust skilld's hooks. Run `skilld attach codex` again."
        if any(table.get("enabled") is False for _, table in hooks):
            return f"Remove `enabled = false` from the tables of skilld's hooks in {edit.path}."
        return None

    def remarks(self, request: Request, receipt: Receipt) -> list[str]:
        return ["  This grants trust to skilld's hooks, and to no others, in Codex's config.toml."]


SETUP = _Codex()
