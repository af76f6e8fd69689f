"""What each host calls the same tool, so that `depends_on: [bash]` holds on all of them."""

import re
from collections.abc import Iterable
from typing import Final

# skilld's name for a kind of tool, then the hosts' names for it.
_ALIASES: Final = {
    "bash": ("terminal", "Bash", "shell", "sh", "exec", "exec_command", "run_shell_command"),
    "file-read": ("read_file", "Read", "file"),
    "file-write": ("write_file", "Write"),
    "file-edit": ("patch", "Edit", "MultiEdit", "NotebookEdit", "edit_file", "apply_patch"),
    "grep": ("search_files", "Grep", "Glob", "search_file_content"),
    "web-search": ("web_search", "WebSearch", "google_web_search"),
    "web-fetch": ("web_extract", "WebFetch"),
    "browser": ("browser_navigate",),
    "code": ("execute_code",),
    "delegate": ("delegate_task", "Agent", "Task"),
    "todo": ("TodoWrite", "todo_list"),
    "ask-user": ("clarify", "AskUserQuestion"),
    "memory": (),
    "cron": ("cronjob", "cronjob_manage", "CronCreate"),
    "process": ("process_manage",),
    "vision": ("vision_analyze",),
    "image-generate": (),
    "text-to-speech": (),
    "send-message": (),
}
_ENGINEERING: Final = frozenset({"bash", "file-read", "file-edit", "grep"})


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_KINDS = {_spelling(name): kind for kind, names in _ALIASES.items() for name in (kind, *names)}


def is_tool(name: str) -> bool:
    """Whether a `depends_on` entry that names no skill names a tool."""
    return _spelling(name) in _KINDS or name.lower().startswith("mcp_")


def tool_kind(name: str) -> str:
    """The same text for every host's name of one tool, in any case."""
    spelling = _spelling(name)
    return _KINDS.get(spelling, spelling)


def tool_kinds(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(tool_kind, names))


def has_engineering_tools(kinds: frozenset[str]) -> bool:
    """Whether there is a shell, or a way to read, edit or search files."""
    return not _ENGINEERING.isdisjoint(kinds)
