"""What is peculiar to Gemini CLI."""

import json

import pytest

from skilld.hosts.gemini_cli.setup import SETUP
from skilld.hosts.install.setup import Request
from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.script import ANSWER
from tests.hosts.conformance.suite import note
from tests.hosts.conformance.test_gemini_cli import GeminiCliDriver


@pytest.mark.integration
def test_attach_adds_only_an_extension_which_blocks_nothing_once_its_python_is_gone():
    with bench_for(GeminiCliDriver) as bench:
        before, folder = bench.files(), bench.host.home / "extensions/skilld"
        bench.skilld("attach")
        touched = {path for path, _ in bench.files().items() ^ before.items()}
        assert {path for path in touched if not path.is_relative_to(folder)} == {folder.parent}

        python = json.loads((folder / "receipt.json").read_text())["python"]
        hooks = folder / "hooks/hooks.json"
        hooks.write_text(hooks.read_text().replace(python, f"{bench.sandbox.folder}/gone"))
        shown = bench.ask(bench.script(note(1), note(2)))

        assert ANSWER in shown
        assert shown.count("its hooks cannot start") == 1
        assert bench.lines_in("done.log") == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.json", '{"url": "http://a", // Why.\n "hooksConfig": {"enabled": false}}'),
        ("extensions/extension-enablement.json", '{"skilld": {"overrides": ["!/home/*"]}}'),
    ],
)
def test_a_setting_that_switches_the_extension_off_is_noticed(tmp_path, monkeypatch, name, text):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    SETUP.attach(Request())
    assert [each.condition for each in SETUP.inspect()] == ["current"]
    (tmp_path / ".gemini" / name).write_text(text)
    assert [each.condition for each in SETUP.inspect()] == ["disabled"]
