import json

import pytest

from skilld.cli.main import main
from tests.history.transcripts import PRICES
from tests.support.prices import store_price_table


@pytest.fixture
def box(sandbox, monkeypatch):
    """A sandbox whose commands can run in this process, which is far quicker."""
    for name in ("HOME", "SKILLD_SOCKET", "SKILLD_STATE", "SKILLD_CONFIG"):
        monkeypatch.setenv(name, sandbox.env[name])
    store_price_table(sandbox.state)
    sandbox.config.write_text(PRICES)
    return sandbox


@pytest.fixture
def skilld(box, capsys):
    def run(*words, status=0):
        actual = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert actual == status, err
        return json.loads(out) if "--json" in words else out + err

    return run
