"""Whose work a Hermes session is: its lane, origin and job."""

import re
from typing import Any

HOST = "hermes"
ORIGINS = {"cron": "cron", "curator": "background", "webhook": "background"}
# These follow a session's lane: for a review, for side calls that belong to no turn, and for a turn
# that begins while another is still running.
REVIEW_MARK = "/review"
SIDE_MARK = "/side"
OVERLAP_MARK = "/overlap-"
DEFAULT_NAME_CHARS = 50

_CRON_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")


def lane_of(session: str | None) -> str:
    return f"{HOST}:{session}"


def job_id_of(session: str) -> str | None:
    found = _CRON_SESSION.fullmatch(session)
    return found[1] if found else None


def given_name(job: dict[str, Any]) -> str | None:
    """The name that a cron job's owner gave it. Without one, Hermes takes the prompt's start."""
    source = job.get("prompt") or next(iter(job.get("skills") or ()), "")
    name = job.get("name")
    return None if name in (source[:DEFAULT_NAME_CHARS].strip(), "cron job") else name
