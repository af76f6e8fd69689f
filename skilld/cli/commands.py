"""The table of subcommands.

Each is the module or package `skilld.cli.<name>`, with `configure(parser)` and `run(args) -> int`.
"""

GROUPS: dict[str, dict[str, str]] = {
    "Start here": {
        "setup": "Govern this machine's agents. Run it again to repair or upgrade.",
        "status": "Show today, the month, caps, recent stops and problems.",
        "top": "Watch and steer live runs.",
        "report": "Show where the money went, by skill, job, project and more.",
        "why": "Tell a live or ended run's story.",
        "doctor": "Check that all work is governed, and say what to mend.",
    },
    "Set up by hand": {
        "demo": "Watch skilld govern scripted agents in a scratch folder.",
        "serve": "Run the daemon in the foreground.",
        "service": "Install or remove the daemon as a user service.",
        "attach": "Put an agent host under governance.",
        "detach": "Undo `attach`.",
        "reload": "Put skilld.toml in force, and show what changed.",
        "health": "Exit 0 if the daemon answers and can write its state.",
        "completion": "Print a shell completion script.",
    },
    "Runs": {
        "run": "Run any program as a governed skill.",
        "ps": "List live runs.",
        "kill": "Stop a run and everything under it.",
        "renice": "Change a run's priority.",
        "extend": "Add to a run's budget.",
        "pause": "Hold matching work at its next call.",
        "resume": "Let paused work go on.",
    },
    "Skills": {
        "skills": "List the catalog, with each skill's policy and warnings.",
        "policy": "Show each value in force for a skill, and where it came from.",
        "graph": "Draw the depends_on graph, with its cycles and deadlocks.",
        "audit": "Show what the model sees of each skill, and what never loads.",
        "context": "Show where a profile's skill tokens sit in the prompt.",
    },
    "Spend": {
        "tail": "Stream ledger lines.",
        "caps": "Show, raise or reset spending caps.",
        "import": "Add a host's history to the ledger.",
        "suggest": "Propose budgets from each skill's history.",
        "replay": "Show what a policy would have done to past runs.",
    },
}

SUMMARIES = {name: summary for group in GROUPS.values() for name, summary in group.items()}

# What people type from habit with other daemons. By spelling alone, `stop` would lead to `top`.
NEAR_MISSES = {
    word: advice
    for words, advice in {
        "start": "`skilld serve` runs the daemon, and `skilld service install` keeps it running.",
        "stop": "`skilld kill` stops a run. SIGTERM or `skilld service uninstall` ends the daemon.",
        "restart": "Stop `skilld serve` and start it again, or repeat `skilld service install`.",
        "list ls": "`skilld ps` lists runs, and `skilld skills` lists skills.",
        "log logs": "`skilld tail` shows runs as they end.",
        "init install upgrade": "`skilld setup` installs, repairs and upgrades.",
        "config": "`skilld policy SKILL` explains skilld.toml, and `skilld reload` applies it.",
    }.items()
    for word in words.split()
}
