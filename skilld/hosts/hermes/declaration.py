"""What skilld can enforce in Hermes Agent."""

from skilld.hosts.capabilities import WRITERS_TAKE_TURNS, Capability, Declaration, enforced
from skilld.hosts.hermes.lanes import read_lane
from skilld.hosts.install.home import Home

DECLARATION = Declaration(
    name="hermes",
    title="Hermes Agent",
    program="hermes",
    home=Home("HERMES_HOME", "~/.hermes"),
    versions_run=("0.19.0",),
    longest_wait_seconds=None,
    read_lane=read_lane,
    capabilities={
        Capability.REFUSE_TURN: enforced(),
        Capability.HOLD_MODEL_CALL: enforced("Calls in `codex_app_server` mode are not seen."),
        Capability.END_RUNAWAY: enforced(),
        Capability.WRAP_UP: enforced(),
        Capability.INTERRUPT_REPLY: enforced(),
        Capability.DENY_TOOL: enforced(),
        Capability.USAGE: enforced("The summary at Hermes' iteration limit is not seen."),
        Capability.SKILL_LOADS: enforced("A SKILL.md that is opened as a plain file is not seen."),
        Capability.SUBAGENTS: enforced(),
        Capability.ORIGIN_AND_JOB: enforced(),
        Capability.SHAPE_INDEX: enforced(),
        Capability.WRITE_LOCKS: WRITERS_TAKE_TURNS,
    },
)
