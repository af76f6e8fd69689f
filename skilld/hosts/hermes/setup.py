"""Installs the plugin in Hermes' profiles, takes it out, and reports on it."""

import contextlib
import re
from pathlib import Path

from skilld import __version__
from skilld.client.link import is_on
from skilld.hosts.hermes import config_edit
from skilld.hosts.hermes.declaration import DECLARATION
from skilld.hosts.hermes.profiles import profile_homes
from skilld.hosts.install import bundle
from skilld.hosts.install.edit import Edit, blamed_on
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Setup

LOCATIONS_NAME = "locations.json"
# `hermes plugins validate` holds these lists against what the plugin registers.
MANIFEST = f"""\
name: {config_edit.NAME}
version: "{__version__}"
description: Puts this profile's skills under the skilld daemon.
provides_tools: []
provides_middleware: [llm_execution, tool_execution]
provides_hooks:
  - on_session_end
  - api_request_error
  - subagent_start
  - subagent_stop
  - pre_approval_request
  - post_approval_response
"""
ENTRY = f'''\
"""Written by `skilld attach hermes`, which replaces this folder each time."""

import json
import os

from .skilld.hosts.hermes.adapter import plugin


def register(ctx):
    with open(os.path.join(os.path.dirname(__file__), "{LOCATIONS_NAME}"), "rb") as file:
        chosen = json.load(file)
    plugin.register(
        ctx,
        socket=os.environ.get("SKILLD_SOCKET") or chosen["socket"],
        state=os.environ.get("SKILLD_STATE") or chosen["state"],
    )
'''
_SWITCH = re.compile(r"""(?m)^[ \t]*(?:export +)?SKILLD_DISABLE[ \t]*=[ \t]*["']?(\w*)""")


class _EnablePlugin(Edit):
    def __init__(self, home: Path) -> None:
        super().__init__(home / "config.yaml")

    def added(self, content: bytes) -> bytes:
        return config_edit.enabled(content.decode()).encode()

    def removed(self, content: bytes) -> bytes:
        return config_edit.without_plugin(content.decode()).encode()


class _Hermes(Setup):
    declaration = DECLARATION
    folder = f"plugins/{config_edit.NAME}"
    receipt_name = LOCATIONS_NAME

    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        sources = bundle.sources("hosts/hermes/adapter/plugin.py")
        return sources | {"plugin.yaml": MANIFEST.encode(), "__init__.py": ENTRY.encode()}

    def edits(self, home: Path, receipt: Receipt, earlier: Receipt) -> list[Edit]:
        return [_EnablePlugin(home)]

    def profiles(self) -> dict[str, Path]:
        """A `HERMES_HOME` that is one profile's own folder means just that profile."""
        root = DECLARATION.home.path()
        if root.parent.name == "profiles":
            return {root.name: root} if root.is_dir() else {}
        return profile_homes()

    def obstacle(self, home: Path) -> str | None:
        config = _EnablePlugin(home)
        with blamed_on(config.path):
            text = config.read().decode()
            if not config_edit.is_enabled(text):
                return "Run `skilld attach hermes`."
            if config_edit.is_isolated(text):
                return (
                    "With `plugins.isolation: host`, Hermes shows a plugin no usage and no skills. "
                    f"Remove that setting from {config.path}."
                )
        with contextlib.suppress(OSError):
            values = _SWITCH.findall((home / ".env").read_text("utf-8-sig", "replace"))
            if values and is_on(values[-1]):
                return f"Remove SKILLD_DISABLE from {home / '.env'}."
        return None


SETUP = _Hermes()
