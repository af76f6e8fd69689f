"""What skilld can enforce in Codex."""

from skilld.hosts.capabilities import (
    JOBS_NAME_THEMSELVES,
    WRITERS_TAKE_TURNS,
    Capability,
    Declaration,
    advisory,
    enforced,
    unseen,
)
from skilld.hosts.install.home import Home

DECLARATION = Declaration(
    name="codex",
    title="Codex",
    program="codex",
    home=Home("CODEX_HOME", "~/.codex"),
    versions_run=("0.177.3",),
    longest_wait_seconds=86_400,
    read_lane=lambda lane: (lane.partition("/")[0], None),
    capabilities={
        Capability.REFUSE_TURN: enforced("Codex skips a hook that has lost its trust."),
        Capability.HOLD_MODEL_CALL: enforced(
            "Only a turn's first call, and one that follows a tool that ran, can be held."
        ),
        Capability.END_RUNAWAY: advisory(
            "No hook ends a running turn. Every further tool is denied, but the model is called "
            "until it gives up."
        ),
        Capability.WRAP_UP: advisory("The model is asked to wrap up, and may take more calls."),
        Capability.INTERRUPT_REPLY: unseen("No hook runs while a reply is streaming."),
        Capability.DENY_TOOL: enforced(),
        Capability.USAGE: enforced("With `--ephemeral` there is no transcript to count from."),
        Capability.SKILL_LOADS: enforced(
            "A load is `$name`, or a plain shell read of a SKILL.md. Other reads are not seen."
        ),
        Capability.SUBAGENTS: enforced(),
        Capability.ORIGIN_AND_JOB: JOBS_NAME_THEMSELVES,
        Capability.SHAPE_INDEX: unseen("No hook can change the index."),
        Capability.WRITE_LOCKS: WRITERS_TAKE_TURNS,
    },
)
