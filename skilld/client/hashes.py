"""Reduces a tool call to hashes, so that loops are found without its text leaving the host.

`skilld.mjs` gives the same hashes.
"""

from __future__ import annotations

import re

# Past this, only the two ends of a text decide its shape.
MAX_SHAPE_BYTES = 64 * 1024

# A UUID, or any word with a digit in it, and whatever such words are joined to it.
_VARYING = re.compile(
    rb"(?<![0-9A-Za-z])(?:(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    rb"|[A-Za-z]*[0-9][0-9A-Za-z]*)[-_:.,/+ ]*)+"
)
_SPACE = re.compile(rb"[ \t\r\n]+")


def tool_hashes(tool: str, arguments: object, result: object) -> dict[str, str]:
    """The `arguments`, `fingerprint` and `shape` of a call. Values are text or like JSON."""
    call = _flat([tool, arguments]).encode(errors="replace")
    whole = call + b"\0" + _flat(result).encode(errors="replace")
    ends = whole
    if len(whole) > MAX_SHAPE_BYTES:
        ends = whole[: MAX_SHAPE_BYTES // 2] + whole[-MAX_SHAPE_BYTES // 2 :]
    shape = _VARYING.sub(b"#", _SPACE.sub(b" ", ends))
    return {"arguments": _digest(call), "fingerprint": _digest(whole), "shape": _digest(shape)}


def _flat(value: object) -> str:
    """Text that two languages agree on, which their JSON is not."""
    if isinstance(value, dict):
        return "\0".join(f"{key}\0{_flat(value[key])}" for key in sorted(value, key=str))
    if isinstance(value, list | tuple):
        return "\0".join(map(_flat, value))
    if value is None or isinstance(value, bool):
        return {None: "", True: "true", False: "false"}[value]
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _digest(data: bytes) -> str:
    from hashlib import sha256  # Only the hook that follows a tool pays for loading it.

    return sha256(data).hexdigest()[:16]
