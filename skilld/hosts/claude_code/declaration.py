"""What skilld can enforce in Claude Code."""

from skilld.hosts.capabilities import (
    JOBS_NAME_THEMSELVES,
    WRITERS_TAKE_TURNS,
    Capability,
    Declaration,
    advisory,
    enforced,
    unseen,
)
from skilld.hosts.claude_code.lanes import read_lane
from skilld.hosts.install.home import Home

DECLARATION = Declaration(
    name="claude-code",
    title="Claude Code",
    program="claude",
    home=Home("CLAUDE_CONFIG_DIR", "~/.claude"),
    versions_run=("2.1.358",),
    longest_wait_seconds=86_400,
    read_lane=read_lane,
    capabilities={
        Capability.REFUSE_TURN: enforced("A session that starts with `--bare` runs no hooks."),
        Capability.HOLD_MODEL_CALL: enforced(
            "A subagent's first call, and one that a Stop hook forces, cannot be stopped."
        ),
        Capability.END_RUNAWAY: enforced(),
        Capability.WRAP_UP: enforced(),
        Capability.INTERRUPT_REPLY: unseen("No hook runs while a reply is streaming."),
        Capability.DENY_TOOL: enforced(),
        Capability.USAGE: enforced(
            "Calls that are in no transcript are counted when the session ends. With "
            "`--no-session-persistence` no tokens are seen."
        ),
        Capability.SKILL_LOADS: enforced("A SKILL.md that is opened as a plain file is not seen."),
        Capability.SUBAGENTS: enforced(),
        Capability.ORIGIN_AND_JOB: JOBS_NAME_THEMSELVES,
        Capability.SHAPE_INDEX: advisory(
            "Only `attach --tiers` hides skills, and no body is loaded unasked."
        ),
        Capability.WRITE_LOCKS: WRITERS_TAKE_TURNS,
    },
)
