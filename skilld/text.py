"""Words for people, safe for a terminal."""

NO_SKILL = "(no skill)"
# The width of output that is not going to a terminal.
UNBOUNDED = 1_000_000


def plain(text: str) -> str:
    """Show control and direction-changing characters as escapes, so that they do nothing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
