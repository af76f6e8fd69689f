"""Tells a person through a headless host, which shows nothing that a hook says."""

import os


def print_for(host_pid: int, text: str) -> None:
    """Write a line on the host's own standard error. Only Linux has a way to."""
    process = f"/proc/{host_pid}"
    try:
        with open(f"{process}/fdinfo/2") as facts:
            flags = int(facts.read().partition("flags:")[2].split()[0], 8)
        # The host would write over the line in a file that it does not append to.
        if flags & os.O_APPEND or not os.path.isfile(f"{process}/fd/2"):
            manner = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
            with open(os.open(f"{process}/fd/2", manner), "wb") as stream:
                stream.write(f"{text}\n".encode(errors="replace"))
    except OSError:
        return
