"""skilld's hooks in a JSON file of the shape that several hosts share.

The key `hooks` holds a list of groups for each event, and each group its own `hooks`.
"""

import copy
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skilld.errors import UsageError
from skilld.hosts.install.json_edit import Json, JsonEdit, table_at, with_table
from skilld.hosts.install.receipt import Receipt

Hooks = dict[str, list[Json]]

_START = 'import sys;sys.path.append(sys.argv[1]+"/adapter");import %s as h;h.%s(*sys.argv[1:])'


def python_command(folder: Path, receipt: Receipt, module: str, function: str = "main") -> str:
    """The shell command that calls the copy of `module` in `folder`, under `adapter`."""
    places = [str(folder), receipt.socket or "", receipt.state or ""]
    return shlex.join([receipt.python, "-I", "-S", "-c", _START % (module, function), *places])


def cannot_start_command(host: str) -> str:
    """The shell command by which a hook tells the person that its Python command has failed."""
    fault = "skilld: its hooks cannot start, so work is ungoverned."
    answer = {"systemMessage": f"{fault} Run `skilld attach {host}` again."}
    return shlex.join(["echo", json.dumps(answer)])


class HooksEdit(JsonEdit):
    """Any command that holds `mark` is skilld's, whichever version wrote it."""

    def __init__(self, path: Path, mark: str, wanted: Hooks) -> None:
        super().__init__(path)
        self._mark, self._wanted = mark, wanted

    def with_ours(self, settings: Json) -> Json:
        return self._with_hooks(settings, self._wanted)

    def without_ours(self, settings: Json) -> Json:
        return self._with_hooks(settings, {})

    def changes(self, before: Json, after: Json) -> list[str]:
        old, new = self.ours(before), self.ours(after)
        if old == new:
            return []
        verb = "remove" if not new else "renew" if old else "add"
        return [f"{verb} skilld's hooks for {', '.join(new or old)}"]

    def ours(self, settings: Json) -> Hooks:
        """For each event, the groups that hold a hook of skilld's."""
        found = {
            event: [group for group in groups if any(map(self._is_ours, _hooks_of(group)))]
            for event, groups in table_at(settings, "hooks").items()
            if isinstance(groups, list)
        }
        return {event: groups for event, groups in found.items() if groups}

    def places(self, settings: Json, *, ours: bool) -> Iterator[tuple[str, int, int, Any]]:
        """Each of our hooks, or of the user's: its event, its two indexes, and the hook."""
        for event, groups in table_at(settings, "hooks").items():
            for number, group in enumerate(groups if isinstance(groups, list) else ()):
                for index, hook in enumerate(_hooks_of(group)):
                    if self._is_ours(hook) == ours:
                        yield event, number, index, hook

    def _with_hooks(self, settings: Json, wanted: Hooks) -> Json:
        ours = self.ours(settings)
        if ours == wanted:
            return settings
        hooks = copy.deepcopy(table_at(settings, "hooks"))
        for event in ours:
            hooks[event] = [group for group in map(self._theirs, hooks[event]) if group is not None]
        for event, groups in wanted.items():
            if not isinstance(hooks.get(event) or [], list):
                raise UsageError(f"`hooks.{event}` must be a list")
            hooks[event] = [*(hooks.get(event) or []), *groups]
        kept = {event: groups for event, groups in hooks.items() if groups or event not in ours}
        return with_table(settings, "hooks", kept)

    def _is_ours(self, hook: object) -> bool:
        return isinstance(hook, dict) and self._mark in str(hook.get("command"))

    def _theirs(self, group: Any) -> Any:
        """The group without skilld's hooks, or `None` if nothing is left of it."""
        theirs = [hook for hook in _hooks_of(group) if not self._is_ours(hook)]
        if len(theirs) == len(_hooks_of(group)):
            return group
        return {**group, "hooks": theirs} if theirs else None


def _hooks_of(group: object) -> list[object]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []
