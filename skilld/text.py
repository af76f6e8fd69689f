"""Words for people, safe for a terminal."""

NO_SKILL = "(no skill)"
# The width of output that is not going to a terminal.
UNBOUNDED = 1_000_000
_FOR_THE_MODEL = (
    *(" Stop and hand in what you have.", " Try again later."),
    *(" Finish now.", " Go on without it."),
)


def plain(text: str) -> str:
    """Show control and direction-changing characters as escapes, so that they do nothing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def for_a_person(message: str) -> str:
    """The message of a stop, without what it tells the model to do."""
    for advice in _FOR_THE_MODEL:
        message = message.replace(advice, "")
    return message
