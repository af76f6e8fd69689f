"""skilld's entries in settings.json: its hooks, hidden skills, and a tap on the status line."""

from pathlib import Path

from skilld.hosts.install.hooks_edit import Hooks, HooksEdit
from skilld.hosts.install.json_edit import Json, table_at, with_table

# Any command that names this module is skilld's, whichever version wrote it.
MARK = "skilld.hosts.claude_code.hook"
OVERRIDES = "skillOverrides"
STATUS_LINE = "statusLine"
# The user's own command follows, in parentheses, and gets the same input.
_TAP_START = 'skilld=$(cat); case $skilld in *rate_limits*) printf %s "$skilld" | '
_TAP_END = ' >/dev/null 2>&1 & esac; printf "%s\\n" "$skilld" | (\n'


class SettingsEdit(HooksEdit):
    """Swaps the skill overrides that were set `earlier` for `overrides`."""

    def __init__(
        self, home: Path, hooks: Hooks, overrides: Json, earlier: Json, tap: str = ""
    ) -> None:
        super().__init__(home / "settings.json", MARK, hooks)
        self._overrides, self._earlier, self._tap = overrides, earlier, tap

    def with_ours(self, settings: Json) -> Json:
        settings = _with_tap(settings, self._tap)
        return self._with_overrides(super().with_ours(settings), self._overrides)

    def without_ours(self, settings: Json) -> Json:
        return self._with_overrides(super().without_ours(_with_tap(settings, "")), {})

    def changes(self, before: Json, after: Json) -> list[str]:
        old, new = table_at(before, OVERRIDES), table_at(after, OVERRIDES)
        is_same = before.get(STATUS_LINE) == after.get(STATUS_LINE)
        return [
            *super().changes(before, after),
            *([] if is_same else [f"change whether skilld sees the input of your {STATUS_LINE}"]),
            *(f"- {OVERRIDES}.{name}" for name in old if name not in new),
            *(f"+ {OVERRIDES}.{name}: {new[name]}" for name in new if new[name] != old.get(name)),
        ]

    def _with_overrides(self, settings: Json, ours: Json) -> Json:
        after = ours | users_overrides(settings, self._earlier)
        if after == table_at(settings, OVERRIDES):
            return settings
        return with_table(settings, OVERRIDES, users_overrides(settings, self._earlier) | after)


def _with_tap(settings: Json, tap: str) -> Json:
    """Show `tap` the input of the user's status line. None is added, since that would be seen."""
    line = settings.get(STATUS_LINE)
    if not isinstance(line, dict) or not isinstance(command := line.get("command"), str):
        return settings
    if command.startswith(_TAP_START) and _TAP_END in command:
        command = command.partition(_TAP_END)[2].removesuffix("\n)")
    if tap and command.strip():
        command = f"{_TAP_START}{tap}{_TAP_END}{command}\n)"
    return {**settings, STATUS_LINE: {**line, "command": command}}


def users_overrides(settings: Json, earlier: Json) -> Json:
    """One that the user set or changed is theirs, and stays."""
    overrides = table_at(settings, OVERRIDES)
    return {name: value for name, value in overrides.items() if earlier.get(name) != value}
