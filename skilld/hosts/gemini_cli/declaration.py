"""What skilld can enforce in Gemini CLI."""

from skilld.hosts.capabilities import (
    JOBS_NAME_THEMSELVES,
    WRITERS_TAKE_TURNS,
    Capability,
    Declaration,
    enforced,
    unseen,
)
from skilld.hosts.install.home import Home

DECLARATION = Declaration(
    name="gemini-cli",
    title="Gemini CLI",
    program="gemini",
    home=Home("GEMINI_CLI_HOME", "~", ".gemini"),
    versions_run=("0.72.0",),
    longest_wait_seconds=86_400,
    capabilities={
        Capability.REFUSE_TURN: enforced("A session that leaves the extension out has no hooks."),
        Capability.HOLD_MODEL_CALL: enforced(),
        Capability.END_RUNAWAY: enforced(),
        Capability.WRAP_UP: enforced(),
        Capability.INTERRUPT_REPLY: unseen("skilld runs no hook while a reply is streaming."),
        Capability.DENY_TOOL: enforced(),
        Capability.USAGE: enforced("Only calls that are in a transcript are seen."),
        Capability.SKILL_LOADS: enforced("A SKILL.md that is opened as a plain file is not seen."),
        Capability.SUBAGENTS: unseen(
            "No hook tells a subagent from its parent, so its work is part of the parent's turn."
        ),
        Capability.ORIGIN_AND_JOB: JOBS_NAME_THEMSELVES,
        Capability.SHAPE_INDEX: unseen("No hook is shown the index."),
        Capability.WRITE_LOCKS: WRITERS_TAKE_TURNS,
    },
)
