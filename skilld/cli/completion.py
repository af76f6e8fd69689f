"""`skilld completion`: prints the script that shtab makes from the commands' own parsers."""

import argparse
from typing import Final

import shtab

from skilld.cli.commands import SUMMARIES
from skilld.cli.main import parser_for
from skilld.cli.options import one_of

SHELLS: Final = ("bash", "zsh", "fish")
BY_METAVAR: Final = {"DIR": shtab.DIR, **dict.fromkeys(("FILE", "PAGE", "PATH"), shtab.FILE)}
INSTALLING: Final = """\
to install it:
  skilld completion bash > ~/.skilld.bash   and in ~/.bashrc:  source ~/.skilld.bash
  skilld completion zsh > ~/.skilld.zsh     and in ~/.zshrc, after compinit:  source ~/.skilld.zsh
  skilld completion fish > ~/.config/fish/completions/skilld.fish
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=SHELLS, metavar="SHELL", help=one_of(SHELLS))
    parser.epilog, parser.formatter_class = INSTALLING, argparse.RawDescriptionHelpFormatter


def run(args: argparse.Namespace) -> int:
    script = shtab.complete(_whole_parser(), args.shell)
    # shtab's script for zsh registers itself under `eval`, but not under `source`.
    print(script.replace("$zsh_eval_context[-1] == eval", "$zsh_eval_context[-1] == (eval|file)"))
    return 0


def _whole_parser() -> argparse.ArgumentParser:
    """Every command under one parser, which `main` never builds, since it imports them all."""
    whole = argparse.ArgumentParser(prog="skilld")
    whole.add_argument("--version", action="version", help="print the version")
    commands = whole.add_subparsers()
    for name, summary in SUMMARIES.items():
        parser = commands.add_parser(
            name, help=summary, description=summary, parents=[parser_for(name)], add_help=False
        )
        if name == "run":
            parser.add_argument("command", nargs=argparse.REMAINDER, metavar="FILE")
        # argparse has no public way to list a parser's arguments.
        for action in parser._actions:
            if action.metavar in BY_METAVAR:
                vars(action)["complete"] = BY_METAVAR[str(action.metavar)]
    return whole
