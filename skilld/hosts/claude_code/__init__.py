"""Governs Claude Code through its hooks. `docs/hosts.md` says what it can enforce."""
