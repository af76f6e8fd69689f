"""An argument parser whose errors say what was probably meant."""

import argparse
import os
import sys
from collections.abc import Container, Iterable
from typing import Any, NoReturn

from skilld.errors import UsageError
from skilld.text import plain


class Parser(argparse.ArgumentParser):
    def parse_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        parsed, unknown = self.parse_known_args(args, namespace)
        if flags := [word.partition("=")[0] for word in unknown if word.startswith("-")]:
            # argparse has no public way to list a parser's flags.
            hint = _guess(flags[0], self._option_string_actions)
            self.error(f"there is no option {flags[0]}.{hint}")
        if unknown:
            hint = _missing_flag(unknown[0], self._option_string_actions)
            self.error(f"unexpected argument `{unknown[0]}`{hint}")
        return parsed

    def error(self, message: str) -> NoReturn:
        """Print the cause and exit. The usage would run to seven lines and bury it."""
        print(f"{self.prog}: {plain(message)}", file=sys.stderr)
        self.exit(UsageError.exit_status, f"`{self.prog} --help` lists what it takes.\n")


def _guess(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    # Every flag begins with dashes, so they are no sign of likeness.
    by_name = {flag.lstrip("-"): flag for flag in known}
    nearest = get_close_matches(word.lstrip("-"), by_name, n=1)
    return f" Did you mean {by_name[nearest[0]]}?" if nearest else ""


def _missing_flag(word: str, known: Container[str]) -> str:
    flag = "--config" if word.endswith(".toml") else "--skills" if os.path.isdir(word) else ""
    return f". Did you mean `{flag} {word}`?" if flag in known else ""
