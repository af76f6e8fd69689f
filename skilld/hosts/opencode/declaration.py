"""What skilld can enforce in OpenCode."""

from pathlib import Path

from skilld.hosts.capabilities import (
    WRITERS_TAKE_TURNS,
    Capability,
    Declaration,
    advisory,
    enforced,
)
from skilld.hosts.install.home import Home

DECLARATION = Declaration(
    name="opencode",
    title="OpenCode",
    program="opencode",
    home=Home("XDG_CONFIG_HOME", "~/.config", "opencode"),
    versions_run=("1.19.5", "2.2.5"),
    longest_wait_seconds=None,
    capabilities={
        Capability.REFUSE_TURN: enforced("With `--pure`, version 1 loads no plugin."),
        Capability.HOLD_MODEL_CALL: enforced(
            "The call for a title is not held, and in version 2 neither is a compaction."
        ),
        Capability.END_RUNAWAY: enforced(),
        Capability.WRAP_UP: enforced("Version 1 ends a stopped turn at once."),
        Capability.INTERRUPT_REPLY: enforced(),
        Capability.DENY_TOOL: enforced(),
        Capability.USAGE: enforced("No event tells what the call for a title used."),
        Capability.SKILL_LOADS: enforced("A SKILL.md that is opened as a plain file is not seen."),
        Capability.SUBAGENTS: enforced(),
        Capability.ORIGIN_AND_JOB: advisory(
            "A scheduled job has to set `SKILLD_ORIGIN` and `SKILLD_JOB` itself, and in version 2 "
            "use `--standalone`."
        ),
        Capability.SHAPE_INDEX: advisory(
            "Tiers hide nothing. Only OpenCode's own settings keep a skill out of the index."
        ),
        Capability.WRITE_LOCKS: WRITERS_TAKE_TURNS,
    },
)


def config_folder() -> Path:
    """Where both versions look for plugins and skills. A variable of its own outranks XDG's."""
    return Home("OPENCODE_CONFIG_DIR", str(DECLARATION.home.path())).path()
