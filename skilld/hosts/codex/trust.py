"""Codex's trust in skilld's hooks, without which it skips them in silence.

Trust is a table in config.toml for each hook, which is named by the hook's position in hooks.json
and holds its hash. So when the user's own hooks move, their tables must be renamed.
"""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Callable

from skilld.errors import UsageError
from skilld.hosts.codex.declaration import DECLARATION
from skilld.hosts.install import json_edit
from skilld.hosts.install.edit import Edit, blamed_on
from skilld.hosts.install.hooks_edit import HooksEdit
from skilld.hosts.install.json_edit import Json, table_at

_TABLE = re.compile(
    r"""(?m)(?:^\r?\n)?^[ \t]*\[hooks\.state\.(?P<key>".*"|'.*')\].*\n"""
    r"(?:[ \t]*(?:trusted_hash|enabled)\b.*\n?)*"
)


class TrustEdit(Edit):
    """Follows what `hooks` does to hooks.json. It trusts no hook but skilld's."""

    def __init__(self, hooks: HooksEdit) -> None:
        super().__init__(hooks.path.with_name("config.toml"), "undo-trust.json")
        self._hooks = hooks
        with blamed_on(hooks.path):
            self._before = json_edit.parse(hooks.read())[0]
        # Codex follows links only in a home that its variable names.
        is_moved = os.environ.get(DECLARATION.home.variable)
        self._source = hooks.path.parent.resolve() / hooks.path.name if is_moved else hooks.path

    def added(self, content: bytes) -> bytes:
        return self._following(content, self._hooks.with_ours)

    def removed(self, content: bytes) -> bytes:
        return self._following(content, self._hooks.without_ours)

    def describe(self, before: bytes, after: bytes) -> list[str]:
        is_gone = not _state(after) or set(self._ours(self._before)) - set(_state(after))
        return ["withdraw the trust in skilld's hooks" if is_gone else "trust skilld's hooks"]

    def installed(self) -> list[tuple[str, Json]]:
        """For each of skilld's hooks that is there now, its hash and its table."""
        state = _state(self.read())
        return [(digest, state.get(key, {})) for key, digest in self._ours(self._before).items()]

    def _following(self, content: bytes, change: Callable[[Json], Json]) -> bytes:
        after, state = change(self._before), _state(content)
        old, new = self._ours(self._before), self._ours(after)
        trusted = {key: table.get("trusted_hash") for key, table in state.items()}
        kept = {key for key in new if trusted.get(key) == new[key]}
        moved = dict(zip(self._theirs(self._before), self._theirs(after), strict=True))
        digests, taken = {*old.values(), *new.values()}, {*old, *new, *moved.values()}

        def renamed(key: str) -> str | None:
            if key in kept:
                return key
            if trusted.get(key) in digests and key.startswith(f"{self._source}:"):
                return None
            return moved.get(key) or (None if key in taken else key)

        def rewritten(table: re.Match[str]) -> str:
            key = next(iter(parse(f"{table['key']} = 0".encode())))
            if (name := renamed(key)) is None or name == key:
                return table[0] if name else ""
            return table[0].replace(table["key"], _quoted(name), 1)

        text = _TABLE.sub(rewritten, content.decode())
        newline = "\r\n" if "\r\n" in text else "\n"
        fresh = {key: {"trusted_hash": new[key]} for key in new if key not in kept}
        for key in fresh:
            lines = ("", f"[hooks.state.{_quoted(key)}]", f'trusted_hash = "{new[key]}"', "")
            text += newline.join(lines)
        wanted = {name: state[key] for key in state if (name := renamed(key))} | fresh
        if not _means(text.encode(), content, wanted):
            raise UsageError('write each entry of `hooks.state` as a table, [hooks.state."KEY"]')
        return text.encode()

    def _ours(self, settings: Json) -> dict[str, str]:
        places = self._hooks.places(settings, ours=True)
        return {self._key(e, group, index): _digest(e, hook) for e, group, index, hook in places}

    def _theirs(self, settings: Json) -> list[str]:
        return [self._key(*place[:3]) for place in self._hooks.places(settings, ours=False)]

    def _key(self, event: str, group: int, index: int) -> str:
        return f"{self._source}:{_snake_case(event)}:{group}:{index}"


def parse(content: bytes) -> Json:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"not valid TOML: {error}") from None


def _state(content: bytes) -> dict[str, Json]:
    state = table_at(table_at(parse(content), "hooks"), "state")
    return {key: table_at(state, key) for key in state}


def _means(edited: bytes, content: bytes, state: Json) -> bool:
    """Whether the edit gives that state, and changes nothing else."""

    def rest(data: bytes) -> str:
        settings = parse(data)
        settings.setdefault("hooks", {}).pop("state", None)
        return json.dumps(settings, sort_keys=True, default=str)

    try:
        return _state(edited) == state and rest(edited) == rest(content)
    except UsageError:
        return False


def _digest(event: str, hook: Json) -> str:
    identity = {"event_name": _snake_case(event), "hooks": [{"async": False, **hook}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _snake_case(event: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", event).lower()


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)
