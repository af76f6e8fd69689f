"""The module that the commands in users' settings start, whichever version of skilld wrote them."""

from ..hooks.relay import hand_over, host_pid


def main(*places: str) -> None:
    pid = host_pid("CLAUDE_PID")
    hand_over(pid, *places)
    from .adapter.events import ClaudeCode

    ClaudeCode(pid).main(*places)


def pass_on_quota(*places: str) -> None:
    from .adapter import status_line

    status_line.pass_on_quota(*places)
