"""How every command prints: results on standard output, and remarks on standard error."""

import io
import json
import shutil
import sys
import textwrap
from collections.abc import Iterable

from skilld.text import UNBOUNDED, plain


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line), flush=True)


def print_wrapped(lines: Iterable[str], indent: int) -> None:
    """Fit sentences to a terminal, breaking no path or command's word."""
    wrapper = textwrap.TextWrapper(
        output_width(), "", " " * indent, break_long_words=False, break_on_hyphens=False
    )
    for line in lines:
        print(wrapper.fill(plain(line)), flush=True)


def print_drawn(text: str) -> None:
    """Print text with bars. One that the locale lacks is a `?`, which keeps its column."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    print(text)


def print_json(value: object) -> None:
    """Print JSON, as ASCII, since JSON lets some terminal controls stand unescaped."""
    print(json.dumps(value, indent=2, default=_as_builtins))


def warn(remarks: Iterable[str]) -> None:
    """Print remarks that leave the exit status alone."""
    _tell("warning:", remarks)


def complain(failures: Iterable[str]) -> None:
    _tell("skilld:", failures)


def output_width(piped: int = UNBOUNDED) -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else piped


def _tell(label: str, sentences: Iterable[str]) -> None:
    for sentence in sentences:
        # Where both streams go to one place, a remark follows the result that it is about.
        print(end="", flush=True)
        print(label, plain(sentence), file=sys.stderr)


def _as_builtins(value: object) -> object:
    # `health` prints no structs, and a probe should not pay for the import.
    import msgspec

    return msgspec.to_builtins(value)
