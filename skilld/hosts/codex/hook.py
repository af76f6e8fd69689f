"""The module that the commands in users' hooks.json start."""

from ..hooks.relay import hand_over, host_pid


def main(*places: str) -> None:
    pid = host_pid()
    hand_over(pid, *places)
    from .adapter.events import Codex

    Codex(pid).main(*places)
