"""Reduces a tool call to hashes, so that loops are found without its text leaving the host.

`skilld.mjs` gives the same hashes. Each pattern takes time in proportion to the text.
"""

import math
import re
import struct
from hashlib import sha256

MAX_DEPTH = 100
# Of a text over twice this long, only this much at each end is blanked.
END_BYTES = 128 * 1024
# And this much of each is kept, since where the cut falls depends on the digits before it.
KEPT_BYTES = 16 * 1024

_SPACE = re.compile(rb"[ \t\r\n]+")
_TEMPORARY = re.compile(rb"(/tmp/|/T/)[a-z.-]*(?:[A-Z0-9_][\w.-]*|-[a-z]{8}\b)")
_VARYING = re.compile(
    rb"(?<![0-9a-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    rb"|tmp[.-]?\w{6,12}|[a-z]*[0-9][0-9a-z]*|[a-f]{6,}"
    rb"|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    rb"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?"
    rb"|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
    rb"|(?:about |less than )?an? (?:second|minute|hour))(?![0-9a-z])",
    re.IGNORECASE,
)
# A date or a duration has more or fewer parts and units as time passes.
_JOINED = re.compile(
    rb" ?[-+]?#(?:[-_:.,/+ \x00]*(?:#|(?:[ap]m|[mnu]?s|\xc2\xb5s|[mhd]|[kmgt]i?b|b|and"
    rb"|(?:(?:milli)?second|sec|minute|min|hour|hr|day|week|month|year|byte)s?)\b))*",
    re.IGNORECASE,
)


def tool_hashes(tool: str, arguments: object, result: object) -> dict[str, str]:
    """The `arguments`, `fingerprint` and `shape` of a call. Values are text or like JSON."""
    call = _utf8(_flat([tool, arguments]))
    whole = call + b"\0" + _utf8(_flat(result))
    if len(whole) > 2 * END_BYTES:
        shape = _blank(whole[:END_BYTES])[:KEPT_BYTES] + _blank(whole[-END_BYTES:])[-KEPT_BYTES:]
    else:
        shape = _blank(whole)
    return {"arguments": _digest(call), "fingerprint": _digest(whole), "shape": _digest(shape)}


def _blank(text: bytes) -> bytes:
    text = _TEMPORARY.sub(rb"\1#", _SPACE.sub(b" ", text))
    return _JOINED.sub(b"#", _VARYING.sub(b"#", text))


def _flat(value: object, within: tuple[int, ...] = ()) -> str:
    """Text that two languages agree on, which their JSON is not."""
    if value is None or isinstance(value, bool):
        return {None: "", True: "true", False: "false"}[value]
    if isinstance(value, int | float):
        return _number(value)
    if not isinstance(value, dict | list | tuple):
        return str(value)
    if id(value) in within or len(within) >= MAX_DEPTH:
        return ""
    within = (*within, id(value))
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: _utf16(str(key)))
        return "\0".join(f"{key}\0{_flat(value[key], within)}" for key in keys)
    return "\0".join(_flat(item, within) for item in value)


def _number(value: float) -> str:
    """As the double that JavaScript reads it into."""
    try:
        value = float(value)
    except OverflowError:
        value = math.inf if value > 0 else -math.inf
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "0x" + struct.pack(">d", value).hex()


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")


def _utf8(text: str) -> bytes:
    """Half a character becomes U+FFFD, as in JavaScript."""
    return _utf16(text).decode("utf-16-be", "replace").encode()


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]
