"""What an OpenClaw lane tells: `openclaw:SESSION_KEY`, and after `/side` work beside its turns."""

import re

_CRON_SESSION = re.compile(r"openclaw:agent:[^:]+:cron:([^:]+)")


def read_lane(lane: str) -> tuple[str, str | None]:
    """The session's own lane, and a cron job's id."""
    session = lane.removesuffix("/side")
    cron = _CRON_SESSION.match(session)
    return session, cron[1] if cron else None
