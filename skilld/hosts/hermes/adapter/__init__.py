"""The plugin that runs inside Hermes. `attach` copies it, with all that it imports."""
