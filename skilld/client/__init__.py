"""Clients of the daemon. `docs/client.md` shows their use.

They load inside other people's processes, so they need only the standard library, and a name is
imported when it is first used.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .asynchronous import AsyncClient, AsyncRun, AsyncTurn
    from .blocking import Client, Run, Turn
    from .connection import Connection
    from .decision import Decision
    from .failures import DaemonUnavailable, RequestError, Stopped, UnknownRun

__all__ = [
    "AsyncClient",
    "AsyncRun",
    "AsyncTurn",
    "Client",
    "Connection",
    "DaemonUnavailable",
    "Decision",
    "RequestError",
    "Run",
    "Stopped",
    "Turn",
    "UnknownRun",
]

_MODULES = {
    "AsyncClient": "asynchronous",
    "AsyncRun": "asynchronous",
    "AsyncTurn": "asynchronous",
    "Client": "blocking",
    "Turn": "blocking",
    "Decision": "decision",
    "Run": "blocking",
    "Connection": "connection",
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = __import__(_MODULES.get(name, "failures"), globals(), level=1, fromlist=[name])
        return getattr(module, name)
