"""skilld 0.1.0, built from git's history. Users still run its clients and its adapters."""

import contextlib
import subprocess
import sys
from unittest import mock

from tests.support import daemon
from tests.support.installs import ROOT, installed

COMMIT = "45f7de5"


def released_bin():
    """The `bin` of an environment that holds the released package, and nothing of today's."""

    def install(folder):
        archive = folder / "skilld.tar.gz"
        git = ["git", "archive", "--prefix=skilld/", "--output", archive, COMMIT]
        done = subprocess.run(git, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, f"{done.stderr}A shallow clone needs `git fetch --unshallow`."
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", f"{archive}[fleet]"], check=True)

    return installed(f"skilld-{COMMIT}", install) / "bin"


@contextlib.contextmanager
def as_released():
    """Within it, a sandbox's `cli` and `serve`, and so a host's `attach`, are the released ones."""
    with mock.patch.object(daemon, "SKILLD", [str(released_bin() / "skilld")]):
        yield
