"""What skilld can enforce in OpenClaw."""

from skilld.hosts.capabilities import WRITERS_TAKE_TURNS, Capability, Declaration, enforced
from skilld.hosts.install.home import Home
from skilld.hosts.openclaw.lanes import read_lane

DECLARATION = Declaration(
    name="openclaw",
    title="OpenClaw",
    program="openclaw",
    home=Home("OPENCLAW_STATE_DIR", "~/.openclaw"),
    versions_run=("2026.9.6",),
    longest_wait_seconds=240,
    read_lane=read_lane,
    loads_bodies=False,
    capabilities={
        Capability.REFUSE_TURN: enforced(),
        Capability.HOLD_MODEL_CALL: enforced(
            "A turn's first call waits without limit, and a later one goes ahead after 4 minutes. "
            "Retries, and the calls of another runtime such as Codex, are not held."
        ),
        Capability.END_RUNAWAY: enforced(
            "It takes a function that OpenClaw does not document. Without it, tools are denied."
        ),
        Capability.WRAP_UP: enforced(),
        Capability.INTERRUPT_REPLY: enforced(),
        Capability.DENY_TOOL: enforced(),
        Capability.USAGE: enforced(
            "Calls that belong to no turn, as for a title or `/compact`, are not seen."
        ),
        Capability.SKILL_LOADS: enforced("A SKILL.md that is read through the shell is not seen."),
        Capability.SUBAGENTS: enforced(),
        Capability.ORIGIN_AND_JOB: enforced(
            "A message that one session sends to another counts as a person's."
        ),
        Capability.SHAPE_INDEX: enforced(
            "Only creative skills and those for other channels are hidden, and no body is loaded "
            "unasked."
        ),
        Capability.WRITE_LOCKS: WRITERS_TAKE_TURNS,
    },
)
