"""Each script is tried in its own shell."""

import os
import pty
import select
import shlex
import subprocess
from pathlib import Path

import pytest

from skilld.cli.commands import SUMMARIES
from skilld.cli.main import main
from tests.support.daemon import PATIENCE_SECONDS
from tests.support.installs import from_debian

# What has been typed, and the one word that it can become.
CASES = {
    "skilld repo": "report",
    "skilld attach --dry-run cl": "claude-code",
    "skilld attach -p work he": "hermes",
    "skilld report --by prof": "profile",
    "skilld report --json led": "ledger.jsonl",
    "skilld serve --met": "--metrics",
    "skilld serve --skills l": "library",
    "skilld import hermes led": "ledger.jsonl",
    "skilld run job -- cat led": "ledger.jsonl",
}


@pytest.fixture
def script(capsys):
    Path("library").mkdir()
    Path("ledger.jsonl").touch()

    def write(shell):
        assert main(["completion", shell]) == 0
        Path("script").write_text(capsys.readouterr().out)

    return write


def bash_offers(*words):
    program = f"""source ./script; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        _shtab_skilld; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", program], text=True).split()


def test_bash_completes_commands_flags_choices_and_paths(script):
    script("bash")
    assert {line: bash_offers(*line.split()) for line in CASES} == {
        line: [word] for line, word in CASES.items()
    }
    assert set(SUMMARIES) == set(bash_offers("skilld", ""))
    assert bash_offers("skilld", "report", "--by", "ti") == ["tier"]
    assert bash_offers("skilld", "attach", "hermes", "") == []
    assert bash_offers("skilld", "report", "--top", "") == []


@pytest.mark.integration
def test_fish_completes_commands_flags_choices_and_paths(script):
    script("fish")
    fish = from_debian("fish", "fish", "fish-common", "libpcre2-32-0")
    [library] = {path.parent for path in fish.glob("usr/lib/*/libpcre2-32.so*")}
    env = os.environ | {"LD_LIBRARY_PATH": str(library)}
    setup = f"set fish_function_path {fish}/usr/share/fish/functions; source ./script"
    for line, word in CASES.items():
        command = [fish / "usr/bin/fish", "--no-config", "-c", f"{setup}; complete -C '{line}'"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert (done.stdout.split("\t")[0].split("\n")[0].rstrip("/"), done.stderr) == (word, "")


@pytest.mark.integration
def test_zsh_completes_commands_flags_choices_and_paths(script):
    script("zsh")
    zsh = from_debian("zsh", "zsh", "zsh-common")
    Path(".zshrc").write_text(f"""
        module_path=({zsh}/usr/lib/*/zsh/*(/))
        fpath=({zsh}/usr/share/zsh/functions/**/*(/))
        autoload compinit; compinit -u; source ./script
        keep() {{ print -r -- $BUFFER >> completed; BUFFER= }}
        zle -N keep; bindkey -e '^T' keep
        PS1='ready> '
    """)
    terminal, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([zsh / "bin/zsh", "-di"], start_new_session=True, **streams) as shell:
        try:
            read_until(terminal, b"ready> ")
            typed = "".join(f"{line}\t\x14" for line in CASES)
            os.write(terminal, f"{typed}print $((6 * 7))!\n".encode())
            read_until(terminal, b"42!")
        finally:
            shell.kill()
    os.close(terminal)
    os.close(theirs)
    lines = Path("completed").read_text().splitlines()
    assert [line.split()[-1].rstrip("/=") for line in lines] == list(CASES.values())


def read_until(terminal, marker):
    seen = b""
    while marker not in seen:
        assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], seen
        seen += os.read(terminal, 4096)
