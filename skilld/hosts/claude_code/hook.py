"""The module that the hooks in users' settings start, whichever version of skilld wrote them."""

from .adapter.events import ClaudeCode

main = ClaudeCode().main
