"""What a Hermes lane tells: `hermes:SESSION`, and after a slash a review or a side call."""

import re

_CRON_SESSION = re.compile(r"hermes:cron_(.+)_\d{8}_\d{6}")


def read_lane(lane: str) -> tuple[str, str | None]:
    """The conversation's lane, and a cron job's id. A subagent's session looks like any other."""
    conversation = lane.partition("/")[0]
    cron = _CRON_SESSION.fullmatch(conversation)
    return conversation, cron[1] if cron else None
