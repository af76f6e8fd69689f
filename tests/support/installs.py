"""Installs the programs that integration tests drive, once, under `.cache/`."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"


def installed(name, install):
    """The folder for `name`, which `install(folder)` fills the first time."""
    CACHE.mkdir(exist_ok=True)
    folder = CACHE / name
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / ".complete").touch()
    return folder


def from_pypi(name, *requirements):
    """A virtual environment of its own; returns its `bin`."""

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)

    return installed(name, install) / "bin"


def node_at_least(version):
    """The `bin` of a Node that is new enough: the machine's, or else conda-forge's."""
    if node := shutil.which("node"):
        found = subprocess.check_output([node, "--version"], text=True).strip().lstrip("v")
        if [*map(int, found.split("."))] >= [*map(int, version.split("."))]:
            return Path(node).parent

    def install(folder):
        if not shutil.which("micromamba"):
            raise RuntimeError(f"Install Node {version} or later, or micromamba to fetch it.")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder / "env"]
        subprocess.run([*create, "--channel", "conda-forge", f"nodejs={version}"], check=True)

    return installed(f"node-{version}", install) / "env/bin"


def from_npm(name, *packages, node=None):
    """Returns the `node_modules` folder. `node` is the `bin` of the Node to install with."""

    def install(folder):
        flags = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]
        path = os.pathsep.join([str(node), os.environ["PATH"]]) if node else os.environ["PATH"]
        environment = os.environ | {"PATH": path}
        subprocess.run(["npm", "install", *flags, *packages], check=True, env=environment)

    return installed(name, install) / "node_modules"


def from_debian(name, *packages):
    """Debian's packages, unpacked and not installed, so that no service starts."""

    def install(folder):
        download = ["apt-get", "download", *packages]
        if subprocess.run(download, cwd=folder).returncode:
            subprocess.run(["apt-get", "update"], check=True)
            subprocess.run(download, cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
            package.unlink()

    return installed(name, install)
