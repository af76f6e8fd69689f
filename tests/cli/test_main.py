import os
import subprocess
import sys

import pytest

from skilld import __version__
from skilld.cli.commands import SUMMARIES
from skilld.cli.main import main, parser_for


def test_the_overview_lists_every_command_and_the_commonest_first(capsys):
    assert main(["--help"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line[:1] == " "]
    assert listed[:6] == ["setup", "status", "top", "report", "why", "doctor"]
    assert sorted(listed) == sorted(SUMMARIES)


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_command_has_help_and_takes_the_locations(name, capsys):
    with pytest.raises(SystemExit) as exited:
        main(["help", name])
    assert exited.value.code == 0
    assert "--socket" in capsys.readouterr().out


@pytest.mark.parametrize("word", ["--version", "-V", "version"])
def test_the_version_is_the_packages(word, capsys):
    assert main([word]) == 0
    assert capsys.readouterr().out == f"skilld {__version__}\n"


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["reprot"], "Did you mean `report`?"),
        (["help", "reprot"], "Did you mean `report`?"),
        (["stop"], "`skilld kill` stops a run"),
        (["logs"], "`skilld tail`"),
        (["init"], "`skilld setup`"),
        (["--socket", "x", "ps"], "follow the command's name, as in `skilld ps --socket ...`"),
        (["--json"], "`skilld COMMAND --json ...`"),
        (["\x1b[2J"], "\\x1b[2J"),
        (["run", "backup"], "after `--`"),
        (["run", "backup", "--", ""], "after `--`"),
        (["run", "backup", "ls", "-l"], "after `--`"),
    ],
)
def test_wrong_usage_exits_2_with_a_hint(words, hint, capsys):
    assert main(words) == 2
    assert hint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["replay", "new.toml"], "Did you mean `--config new.toml`?"),
        (["serve", "."], "Did you mean `--skills .`?"),
        (["doctor", "hermes", "."], "unexpected argument `.`\n"),
        (["run", "backup", "--quite"], "Did you mean --quiet?"),
        (["run", "backup", "ls", "--", "a"], "unexpected argument `ls`"),
        (["run", "backup", "--grace", "nan", "--", "true"], "--grace: 'nan' is not a time"),
    ],
)
def test_a_refused_argument_comes_with_a_hint(words, hint, capsys):
    with pytest.raises(SystemExit) as exited:
        main(words)
    assert exited.value.code == 2
    assert hint in capsys.readouterr().err


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("0s", 0), ("0.5", 0.5), ("2m", 120)])
def test_grace_takes_units_like_every_other_time(text, seconds):
    assert parser_for("run").parse_args(["a", "--grace", text]).grace == seconds


@pytest.mark.parametrize("skills", [1, 100])
def test_findings_decide_the_exit_status_even_if_nobody_reads_them(sandbox, skills):
    for number in range(skills):
        folder = sandbox.library / f"s{number}"
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: {'word ' * 30}\n---\n")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "skilld", "audit", sandbox.library]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=sandbox.env)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_plain_run_imports_nothing_slow():
    script = (
        "import sys; from skilld.cli.main import main; main(['run', 'a', '--', 'true'])\n"
        "print(*{'argparse', 'logging', 'msgspec', 'trio'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"\n"


def test_text_that_the_locale_lacks_is_escaped(sandbox):
    sandbox.skill("café")
    done = sandbox.cli("skills", sandbox.library, env={**sandbox.env, "PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "caf\\xe9" in done.stdout) == (0, True)
