"""OpenCode, in both of its major versions."""
