"""What all messages share: the envelope, error codes, limits and kinds of value."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Raw, Struct

PROTOCOL: Final = 1
# What has been added to that protocol, for `hello`.
FEATURES: Final = ("turns", "progress", "quota", "pause", "reload", "check", "glance")
MAX_LINE_BYTES: Final = 1024 * 1024
MAX_PARTIAL_BYTES: Final = 64 * 1024
MAX_WAIT_MS: Final = 24 * 60 * 60 * 1000

NOT_JSON: Final = -32700
INVALID_REQUEST: Final = -32600
UNKNOWN_METHOD: Final = -32601
INVALID_PARAMS: Final = -32602
INTERNAL_ERROR: Final = -32603
UNKNOWN_RUN: Final = -32001
UNAVAILABLE: Final = -32002
BAD_CONFIG: Final = -32003

Name = Annotated[str, Meta(min_length=1, max_length=512)]
Text = Annotated[str, Meta(max_length=512)]
PathText = Annotated[str, Meta(min_length=1, max_length=4096)]
Paths = Annotated[tuple[PathText, ...], Meta(max_length=256)]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=10**6)]
WaitMs = Annotated[int, Meta(ge=0, le=MAX_WAIT_MS)]
Pid = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class ProtocolError(Exception):
    """A request that gets an error for its reply, and changes nothing."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Envelope(Struct, gc=False):
    """A request whose parameters are still text. One without `id` gets no reply."""

    jsonrpc: Literal["2.0"]
    method: str
    id: Raw = Raw()
    params: Raw = Raw(b"{}")


class Params(Struct, forbid_unknown_fields=True, gc=False):
    pass
