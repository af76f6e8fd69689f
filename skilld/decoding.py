"""Text from a file: UTF-8, or what its byte order mark says. Nothing is guessed."""

from typing import NamedTuple

import webencodings


class Decoded(NamedTuple):
    # Lines end in a line feed. A byte that could not be read is U+FFFD.
    text: str
    # Empty for UTF-8. Otherwise what the file is, in words that follow "it is".
    not_utf8: str = ""
    # The first line that could not be read, if any.
    bad_line: int | None = None


def decode(data: bytes) -> Decoded:
    """A file's text. It never fails, since one bad byte need not cost the whole file."""
    raw, encoding = webencodings.decode(data, "utf-8")
    text = raw.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text[:2]:
        return Decoded(text, "UTF-32, UTF-16 with no byte order mark, or not text", 1)
    # The file may hold a U+FFFD of its own, which is no fault.
    if "\ufffd" in text and not data.endswith(raw.encode(encoding.name)):
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        return Decoded(text, f"not valid {encoding.name.upper()}", line)
    return Decoded(text, "" if encoding.name == "utf-8" else "UTF-16")
