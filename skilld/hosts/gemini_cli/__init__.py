"""Gemini CLI, which is governed through the command hooks of an extension."""
