"""Hands a hook's input and output to a watcher, which has the adapter loaded already.

Importing `json` alone takes as long as starting Python, and a host starts two or three hooks a
step. So this imports neither `os` nor `socket`, but only the two modules of C beneath them.

The watcher sends one byte when it is ready. The hook then sends its two streams, with its
arguments, folder and variables, and waits for a second byte, which says that the event is answered.
The hook itself has read nothing, so if either byte fails to come it can still answer the event.
"""

import _socket
import marshal
import posix
import sys

STREAMS = (0, 1)
# A watcher that is not frozen is at worst waiting for a frozen daemon, and then only briefly.
PATIENCE_SECONDS = 1.0


def address(folder: str, pid: int | None) -> str:
    """Among the adapter's code, so that no hook of a later `attach` finds an earlier watcher."""
    return f"{folder}/adapter/watchers/{pid}"


def host_pid(variable: str | None = None) -> int | None:
    """The process that the variable names, if it names one. With no variable, this one's parent."""
    if variable is None:
        return posix.getppid()
    text = posix.environ.get(variable.encode(), b"")
    return int(text) if text.isdigit() else None


def hand_over(pid: int | None, *places: str) -> None:
    """Exit once a watcher in that host has answered the event, or return if none takes it.

    `places` are the arguments of `Adapter.main`.
    """
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(address(places[0], pid))
        hook = marshal.dumps((places, posix.getcwd(), posix.environ))
        if not connection.recv(1):
            return
        streams = b"".join(stream.to_bytes(4, sys.byteorder) for stream in STREAMS)
        connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
        connection.sendall(hook)
        connection.settimeout(None)
        if connection.recv(1):
            posix._exit(0)
    except OSError:
        return
    finally:
        connection.close()
