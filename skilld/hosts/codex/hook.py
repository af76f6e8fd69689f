"""The module that the commands in users' hooks.json start."""

from .adapter.events import Codex

main = Codex().main
