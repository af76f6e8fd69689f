"""A host is one folder and one line, and the manual says what its declaration does."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import skilld
from skilld.hosts import HOSTS, SKILLS_ONLY
from skilld.hosts.install import bundle
from tests.hosts.table import PAGE, with_table

PACKAGE = Path(skilld.__file__).parent


def test_no_module_outside_a_hosts_folder_names_that_host():
    """Prose may: only a host's name as a whole string, its variable or its folder is a branch."""
    names = [*HOSTS, *(host.name for host in SKILLS_ONLY)]
    folders = [name.replace("-", "_") for name in names]
    variables = {host.declaration.home.variable for host in HOSTS.values()}
    # Several programs share these, so they name no one host.
    variables = [name for name in variables if not name.startswith("XDG_")]
    branch = re.compile(
        rf"""["']({"|".join(names + variables)}):?["']|hosts(\.| import )({"|".join(folders)})\b"""
    )
    own = [PACKAGE / "hosts" / name for name in (*folders, "__init__.py")]
    found = [
        f"{path.relative_to(PACKAGE)}: {match[0]}"
        for path in PACKAGE.rglob("*.py")
        if not any(map(path.is_relative_to, own))
        for match in branch.finditer(path.read_text())
        # A seller of models has the same name as a host.
        if not match.string[: match.start()].endswith("seller.startswith(")
    ]
    assert found == []


def test_the_registry_imports_no_host_and_each_host_answers_to_its_own_name():
    code = "import sys, skilld.hosts; print([m for m in sys.modules if 'skilld.hosts.' in m])"
    assert ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], text=True)) == []
    for name, host in HOSTS.items():
        assert (host.declaration.name, host.skills.host) == (name, name)
        assert host.setup.declaration is host.declaration


def test_the_manuals_table_is_that_of_the_declarations():
    text = PAGE.read_text()
    assert text == with_table(text), "Run `python -m tests.hosts.table`."


def test_a_javascript_plugin_is_bundled_with_all_that_it_imports(tmp_path, monkeypatch):
    sources = {
        "skilld/hosts/new/plugin.mjs": 'import fs from "node:fs";\n'
        'import {\n  turn,\n} from "../../client/skilld.mjs";\nexport * from "./more.mjs";\n',
        "skilld/hosts/new/more.mjs": "import { a } from './plugin.mjs';\n",
        "skilld/client/skilld.mjs": '// import { turn } from "./absent.mjs";\n',
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(bundle, "PACKAGE", tmp_path / "skilld")
    assert bundle.sources("hosts/new/plugin.mjs") == {n: t.encode() for n, t in sources.items()}
