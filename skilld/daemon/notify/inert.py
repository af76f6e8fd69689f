"""Makes a sentence safe to post, whatever names it holds."""

import re
from typing import Final

from skilld.text import plain

# Chats take these for mentions, links, tags and emphasis. Each has a look-alike that does nothing.
_LOOK_ALIKES: Final = str.maketrans(
    {
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "*": "\N{ASTERISK OPERATOR}",
        "`": '"',
    }
)
# Each is markup only beside the other, so a space between them is enough.
_PAIRS: Final = re.compile(r"(?<=\])(?=\()|(?<=~)(?=~)|(?<=\|)(?=\|)|(?<=:)(?=//)")
# Within a word, as in a key's name, an underscore is no markup.
_EMPHASIS: Final = re.compile(r"(?<![^\W_])_+|_+(?![^\W_])")


def inert(text: str) -> str:
    text = plain(text).replace("->", "\N{RIGHTWARDS ARROW}").translate(_LOOK_ALIKES)
    return _EMPHASIS.sub("\N{FULLWIDTH LOW LINE}", _PAIRS.sub(" ", text))
