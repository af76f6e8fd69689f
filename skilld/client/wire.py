"""Requests to bytes and bytes to results, with no I/O."""

from __future__ import annotations

import json
from typing import Any

from .failures import DaemonTooOld, DaemonUnavailable, RequestError, UnknownRun

PROTOCOL = 1
MAX_REQUEST_BYTES = 1 << 20
READ_BYTES = 1 << 16

_INVALID_REQUEST = -32600
_UNKNOWN_METHOD = -32601
_UNKNOWN_RUN = -32001
_TURNED_AWAY = -32002
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def dumps(value: object) -> bytes:
    """One line of ASCII, without its newline. The daemon would refuse NaN."""
    return _ENCODER.encode(value).encode()


def request_line(number: int, method: str, params: dict[str, Any]) -> bytes:
    """`None` means "not given", except for `skill`, where it is work outside any skill."""
    given = {name: value for name, value in params.items() if value is not None or name == "skill"}
    try:
        line = dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": given})
    except (TypeError, ValueError, RecursionError) as error:
        raise RequestError(f"the parameters of `{method}` are not JSON: {error}") from None
    if len(line) >= MAX_REQUEST_BYTES:
        raise RequestError(f"the parameters of `{method}` are over 1 MiB", _INVALID_REQUEST)
    return line + b"\n"


def result_of(reply: dict[str, Any]) -> Any:
    if "result" in reply:
        return reply["result"]
    error = reply.get("error")
    if not isinstance(error, dict):
        raise not_skilld()
    code, message = error.get("code", 0), str(error.get("message"))
    if code == _UNKNOWN_RUN:
        raise UnknownRun(f"{message.rstrip('.')}. `skilld ps` lists the live runs.", code)
    if code == _UNKNOWN_METHOD and "`turn." in message.partition("Did you mean")[0]:
        raise DaemonTooOld(
            "the daemon is older than this client, and knows no turns. Restart the daemon."
        )
    if code == _TURNED_AWAY:
        raise DaemonUnavailable(f"the daemon turned this client away: {message}")
    raise RequestError(message, code)


def check_protocol(hello: Any) -> None:
    protocol = hello.get("protocol") if isinstance(hello, dict) else None
    if protocol != PROTOCOL:
        raise DaemonUnavailable(
            f"the daemon speaks protocol {protocol} and this client {PROTOCOL}. "
            "Install one version of skilld for both, then restart the daemon."
        )


def not_skilld() -> DaemonUnavailable:
    return DaemonUnavailable("what answers on the socket is not skilld. Check SKILLD_SOCKET.")


class Reader:
    """Turns chunks of any size into whole messages."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def feed(self, chunk: bytes) -> list[dict[str, Any]]:
        end = chunk.find(b"\n") + 1
        if end == len(chunk) > 0 and not self._pieces:  # One whole reply, as nearly always.
            return [_message(chunk)]
        if not end:
            self._pieces.append(chunk)
            return []
        if self._pieces:
            chunk = b"".join([*self._pieces, chunk])
        *lines, rest = chunk.split(b"\n")
        self._pieces = [rest] if rest else []
        return [_message(line) for line in lines]


def _message(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        raise not_skilld() from None
    if not isinstance(message, dict):
        raise not_skilld()
    return message
