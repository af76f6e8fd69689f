"""What needs no Redis: refusing a bad `[fleet]`, and costing nothing without one."""

import signal
import subprocess
import sys

import pytest

from skilld.config.file import parse_config
from skilld.errors import UsageError
from tests.support.daemon import eventually


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[[caps]]\nname="a"\nper="day"\nmax_tokens=1\nscope="fleet"', r"needs a \[fleet\]"),
        ('[[provider_limits]]\nname="a"\nscope="fleet"', r"needs a \[fleet\]"),
        ('[[provider_limits]]\nname="a"\n' * 2, "two provider limits are named 'a'"),
        ('[fleet]\nurl="valkey://:s3cret@127.0.0.1"', "must be redis, rediss or unix"),
        ('[fleet]\nurl="redis://:s3cret/x@127.0.0.1"', "percent-encode the password"),
        ('[fleet]\nurl="redis://:s3cret#x@127.0.0.1"', "percent-encode the password"),
        ('[fleet]\nurl="unix:///x"\nsync_seconds=20', "three times sync_seconds"),
    ],
)
def test_a_mistake_is_named_without_the_password(toml, message):
    with pytest.raises(UsageError, match=message) as refusal:
        parse_config(toml.encode(), "skilld.toml")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('url = "redis://127.0.0.1:s3cret"', "a port or an option that is not valid"),
        ('url = "unix:///x"\npassword_env = "NOT_SET"', "a variable that is not set"),
    ],
)
def test_a_fleet_that_can_never_work_stops_the_start(sandbox, settings, message):
    sandbox.config.write_text(f"[fleet]\n{settings}")
    done = sandbox.cli("serve", "--metrics", "off")
    assert done.returncode == 2
    assert message in done.stderr
    assert "s3cret" not in done.stderr


def test_a_missing_extra_is_named(sandbox):
    sandbox.config.write_text('[fleet]\nurl = "unix:///x"')
    script = "import sys; sys.modules['redis'] = None; import runpy; "
    script += "runpy.run_module('skilld', run_name='__main__')"
    command = [sys.executable, "-c", script, "serve", "--metrics", "off"]
    done = subprocess.run(command, env=sandbox.env, capture_output=True, text=True, timeout=60)
    assert "pip install '.[fleet]'" in done.stderr
    assert "Traceback" not in done.stderr


def test_without_a_fleet_nothing_of_it_is_imported_and_a_reload_cannot_add_one(sandbox):
    sandbox.env["PYTHONPROFILEIMPORTTIME"] = "1"
    sandbox.serve(metrics=True)
    sandbox.scrape()
    sandbox.config.write_text(f'[fleet]\nurl = "unix://{sandbox.folder}/absent.sock"')
    sandbox.process.send_signal(signal.SIGHUP)
    eventually(lambda: "a change to [fleet] needs a restart" in sandbox.log.read_text())
    imported = {line.rpartition("|")[2].strip() for line in sandbox.log.read_text().splitlines()}
    assert "skilld.daemon.service" in imported
    assert imported.isdisjoint({"redis", "skilld.daemon.fleet"})
