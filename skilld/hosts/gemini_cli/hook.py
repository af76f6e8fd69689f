"""The module that the commands in the extension start."""

from ..hooks.relay import hand_over, host_pid

# A shell stands between the host and a hook, to turn any failure into the exit status 0.
PID_VARIABLE = "SKILLD_HOST_PID"


def main(*places: str) -> None:
    pid = host_pid(PID_VARIABLE)
    hand_over(pid, *places)
    from .adapter.events import GeminiCli

    GeminiCli(pid).main(*places)
