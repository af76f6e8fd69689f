"""The programs that skilld is measured beside. Each is installed once, under `.cache/`."""

import subprocess
import sys

from tests.support.installs import installed

LIBRARIES = ("duckdb==2.0.1", "hiredis==3.5.0", "redis==8.2.1")


def libraries():
    """A folder for `sys.path`, so that the peers run on the same interpreter as skilld."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        subprocess.run([*pip, *LIBRARIES], check=True, stdout=sys.stderr)

    return str(installed(f"peers-{sys.implementation.cache_tag}", install))
