"""Installs the plugin: one file that OpenCode finds by itself, and a folder that it imports."""

from collections.abc import Sequence
from pathlib import Path

from skilld.errors import UsageError
from skilld.hosts.install import bundle
from skilld.hosts.install.edit import Edit
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Setup
from skilld.hosts.opencode.declaration import DECLARATION, config_folder

_PLUGIN = "hosts/opencode/adapter/plugin.mjs"
_MARK = b"// Made by `skilld attach opencode`."
_ENTRY = _MARK + f'\nexport {{ default }} from "./skilld/skilld/{_PLUGIN}";\n'.encode()


class _Entry(Edit):
    """Version 1 loads only the files that lie directly in `plugins/`."""

    def added(self, content: bytes) -> bytes:
        if self.removed(content).strip():
            raise UsageError("skilld did not write this plugin. Give it another name.")
        return _ENTRY

    def removed(self, content: bytes) -> bytes:
        return b"" if _MARK in content else content


class _OpenCode(Setup):
    declaration = DECLARATION
    folder = "plugins/skilld"

    def profiles(self) -> dict[str, Path]:
        return {DECLARATION.name: config_folder()}

    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        return bundle.sources(_PLUGIN)

    def edits(self, home: Path, receipt: Receipt, earlier: Receipt) -> Sequence[Edit]:
        return [_Entry(home / "plugins/skilld.js")]


SETUP = _OpenCode()
