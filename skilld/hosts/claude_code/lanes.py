"""What a Claude Code lane tells: `claude-code:SESSION`, and after a slash a subagent's id."""


def read_lane(lane: str) -> tuple[str, str | None]:
    """The conversation's lane. None names a job."""
    return lane.partition("/")[0], None
