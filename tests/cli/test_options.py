import json
from collections import defaultdict

import pytest
from msgspec import Struct

from skilld.cli.commands import SUMMARIES
from skilld.cli.main import main, parser_for
from skilld.cli.options import add_json, add_top
from skilld.cli.parser import Parser
from skilld.cli.shared.output import print_json


def arguments():
    return [(name, action) for name in SUMMARIES for action in parser_for(name)._actions]


def test_every_argument_is_explained():
    assert [(name, action.dest) for name, action in arguments() if not action.help] == []


def test_a_flag_has_one_metavar_unless_it_is_also_a_filter():
    metavars = defaultdict(set)
    for _, action in arguments():
        for flag in action.option_strings:
            metavars[flag].add(action.metavar)
    filters = {"--host", "--job", "--origin", "--profile", "--skill"}
    assert {flag for flag, seen in metavars.items() if len(seen) > 1} <= filters


def test_the_overview_fits_80_columns(capsys):
    main(["--help"])
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--jsno"], "there is no option --jsno. Did you mean --json?\n"),
        (["--tpo=3"], "Did you mean --top?\n"),
        (["--zebra", "3"], "there is no option --zebra.\n"),
        (["\x1b[2J"], "unexpected argument `\\x1b[2J`\n"),
        (["--top", "x"], "'x' is not a whole number"),
    ],
)
def test_a_mistyped_argument_is_named_with_what_to_do(words, told, capsys):
    parser = Parser(prog="skilld report")
    add_json(parser)
    add_top(parser, 5)
    with pytest.raises(SystemExit) as exited:
        parser.parse_args(words)
    err = capsys.readouterr().err
    assert (exited.value.code, len(err.splitlines())) == (2, 2)
    assert told in err
    assert "`skilld report --help`" in err


@pytest.mark.parametrize("name", ["report", "replay"])
def test_a_missing_skills_folder_is_refused_even_with_no_ledger(name, capsys):
    assert main([name, "--skills", "nowhere"]) == 2
    assert "nowhere: no such folder" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["skills", "graph", "context", "audit"])
def test_an_empty_library_says_where_to_look(name, capsys):
    assert main([name]) == 0
    assert "name a folder" in capsys.readouterr().out.lower()


def test_json_holds_no_terminal_control(capsys):
    class Row(Struct):
        skill: str

    print_json([Row("\x9b2J\u202e")])
    out = capsys.readouterr().out
    assert out.isascii()
    assert json.loads(out) == [{"skill": "\x9b2J\u202e"}]
