"""The part that is copied into Codex's home, and that its hooks run."""
