"""Installs the plugin in OpenClaw, takes it out, and reports on it."""

import json
from pathlib import Path

from skilld import __version__
from skilld.errors import UsageError
from skilld.hosts.install import bundle
from skilld.hosts.install.edit import Edit, blamed_on
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Setup
from skilld.hosts.openclaw import json5_edit
from skilld.hosts.openclaw.declaration import DECLARATION
from skilld.hosts.openclaw.settings import Json, parse, resolved, settings_path, table, texts

NAME = "skilld"
PLUGIN = "hosts/openclaw/adapter/plugin.mjs"
ENTRY = ("plugins", "entries", NAME)
ALLOW = ("plugins", "allow")
# Without the second, OpenClaw silently leaves out the hooks of a turn.
SWITCHES = (("enabled",), ("hooks", "allowConversationAccess"))
MANIFESTS = {
    "package.json": {
        "name": NAME,
        "version": __version__,
        "type": "module",
        "openclaw": {"extensions": ["./index.mjs"]},
    },
    "openclaw.plugin.json": {
        "id": NAME,
        "description": "Puts these agents' skills under the skilld daemon.",
        "configSchema": {"type": "object", "additionalProperties": False},
        "activation": {"onStartup": True},
        "contracts": {"agentToolResultMiddleware": ["openclaw"]},
    },
}
BY_HAND = (
    "skilld cannot add its plugin here. Add these lines to `plugins` yourself, and attach again:\n"
    f"  entries: {{ {NAME}: {{ enabled: true, hooks: {{ allowConversationAccess: true }} }} }},\n"
    f'  allow: ["{NAME}"],  // Only if that list exists: add the name to it.'
)


class _EnablePlugin(Edit):
    def plugins(self, text: str) -> Json:
        """The settings of plugins as OpenClaw sees them, with what is included."""
        if not isinstance(settings := parse(text), dict):
            raise UsageError("must hold one JSON5 object")
        return table(resolved(settings, self.path.parent), "plugins")

    def added(self, content: bytes) -> bytes:
        text = content.decode() if content.strip() else "{}\n"
        plugins = self.plugins(text)
        if _is_enabled(plugins):
            return content
        # OpenClaw cannot write back a file whose `$include` has keys beside it.
        if plugins != table(parse(text), "plugins"):
            raise UsageError(BY_HAND)
        for switch in _switched_off(plugins):
            text = json5_edit.with_value(text, (*ENTRY, *switch), True)
        if _is_left_out(plugins):
            text = json5_edit.with_item(text, ALLOW, NAME)
        if not _is_enabled(self.plugins(text)):
            raise UsageError(BY_HAND)
        return text.encode()

    def removed(self, content: bytes) -> bytes:
        text = content.decode()
        plugins = table(parse(text), "plugins")
        # An empty list would allow every plugin.
        if set(texts(plugins.get("allow"))) > {NAME}:
            text = json5_edit.without(text, (*ALLOW, NAME))
        if NAME in table(plugins, "entries"):
            text = json5_edit.without(text, ENTRY)
        return text.encode()

    def describe(self, before: bytes, after: bytes) -> list[str]:
        """The changes in words, since a changed line may also hold an API key."""
        old, new = (self.plugins(content.decode()) for content in (before, after))
        lines = [f"{'remove' if _switched_off(new) else 'enable'} {'.'.join(ENTRY)}"]
        if old.get("allow") != new.get("allow"):
            lines.append(f"set {'.'.join(ALLOW)} to {json.dumps(new.get('allow'))}")
        return lines


def _is_enabled(plugins: Json) -> bool:
    return not (_switched_off(plugins) or _is_left_out(plugins))


def _switched_off(plugins: Json) -> list[tuple[str, ...]]:
    entry = table(plugins, "entries", NAME)
    return [keys for keys in SWITCHES if table(entry, *keys[:-1]).get(keys[-1]) is not True]


def _is_left_out(plugins: Json) -> bool:
    allowed = texts(plugins.get("allow"))
    return bool(allowed) and NAME not in allowed


class _OpenClaw(Setup):
    declaration = DECLARATION
    folder = f"extensions/{NAME}"

    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        own = {name: json.dumps(manifest, indent=2) for name, manifest in MANIFESTS.items()}
        own["index.mjs"] = f'export {{ default }} from "./skilld/{PLUGIN}";'
        return bundle.sources(PLUGIN) | {name: f"{text}\n".encode() for name, text in own.items()}

    def edits(self, home: Path, receipt: Receipt, earlier: Receipt) -> list[Edit]:
        return [_EnablePlugin(settings_path())]

    def obstacle(self, home: Path) -> str | None:
        edit = _EnablePlugin(settings_path())
        with blamed_on(edit.path):
            plugins = edit.plugins(edit.read().decode())
        if plugins.get("enabled") is False:
            return f"`plugins.enabled` is false. Remove that setting from {edit.path}."
        if NAME in texts(plugins.get("deny")):
            return f"`plugins.deny` names {NAME}. Take it off that list in {edit.path}."
        return None if _is_enabled(plugins) else "Run `skilld attach openclaw`."


SETUP = _OpenClaw()
