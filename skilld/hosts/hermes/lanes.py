"""What a Hermes lane tells: `hermes:SESSION`, and after a slash a review or a side call."""

from skilld.hosts.hermes.adapter.places import job_id_of


def read_lane(lane: str) -> tuple[str, str | None]:
    """The conversation's lane, and a cron job's id. A subagent's session looks like any other."""
    conversation = lane.partition("/")[0]
    return conversation, job_id_of(conversation.partition(":")[2])
