"""The module that the commands in the extension start."""

from .adapter.events import GeminiCli

main = GeminiCli().main
