"""What an index of skills' lines costs."""

from typing import Final

from skilld.catalog.rules import Line
from skilld.tokens import estimate_tokens

# Kept free in an index that is cut, for the sentence that tells the model so.
FOOTER_TOKENS: Final = 20


class Index:
    """Adds up lines."""

    def __init__(self) -> None:
        self.tokens = 0
        self._headings = {""}

    def price(self, line: Line) -> int:
        return line.tokens + (
            0 if line.heading in self._headings else estimate_tokens(line.heading)
        )

    def add(self, line: Line) -> int:
        """Returns what the line cost."""
        tokens = self.price(line)
        self.tokens += tokens
        self._headings.add(line.heading)
        return tokens
