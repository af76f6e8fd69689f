"""The hooks that govern Claude Code. `attach` copies them into its home."""
