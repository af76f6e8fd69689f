"""OpenClaw: several agents, their cron jobs and their subagents, in one gateway."""
