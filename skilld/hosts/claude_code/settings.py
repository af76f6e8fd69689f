"""skilld's entries in Claude Code's settings.json: its hooks, and the skills that tiers hide."""

from pathlib import Path

from skilld.hosts.install.hooks_edit import Hooks, HooksEdit
from skilld.hosts.install.json_edit import Json, table_at, with_table

# Any command that names this module is skilld's, whichever version wrote it.
MARK = "skilld.hosts.claude_code.hook"
OVERRIDES = "skillOverrides"


class SettingsEdit(HooksEdit):
    """Swaps the skill overrides that were set `earlier` for `overrides`."""

    def __init__(self, home: Path, hooks: Hooks, overrides: Json, earlier: Json) -> None:
        super().__init__(home / "settings.json", MARK, hooks)
        self._overrides, self._earlier = overrides, earlier

    def with_ours(self, settings: Json) -> Json:
        return self._with_overrides(super().with_ours(settings), self._overrides)

    def without_ours(self, settings: Json) -> Json:
        return self._with_overrides(super().without_ours(settings), {})

    def changes(self, before: Json, after: Json) -> list[str]:
        old, new = table_at(before, OVERRIDES), table_at(after, OVERRIDES)
        return [
            *super().changes(before, after),
            *(f"- {OVERRIDES}.{name}" for name in old if name not in new),
            *(f"+ {OVERRIDES}.{name}: {new[name]}" for name in new if new[name] != old.get(name)),
        ]

    def _with_overrides(self, settings: Json, ours: Json) -> Json:
        after = ours | users_overrides(settings, self._earlier)
        if after == table_at(settings, OVERRIDES):
            return settings
        return with_table(settings, OVERRIDES, users_overrides(settings, self._earlier) | after)


def users_overrides(settings: Json, earlier: Json) -> Json:
    """One that the user set or changed is theirs, and stays."""
    overrides = table_at(settings, OVERRIDES)
    return {name: value for name, value in overrides.items() if earlier.get(name) != value}
