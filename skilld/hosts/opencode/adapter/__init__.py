"""The plugin, which is JavaScript and runs inside OpenCode."""
