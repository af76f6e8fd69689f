"""Codex CLI, which is governed through its command hooks."""
