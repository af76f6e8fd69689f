"""The module that the commands in users' settings start, whichever version of skilld wrote them."""

from .adapter.events import ClaudeCode
from .adapter.status_line import pass_on_quota

__all__ = ["main", "pass_on_quota"]

main = ClaudeCode().main
