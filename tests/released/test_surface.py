"""No released name disappears. Adding one needs no change here."""

import json
import sys

import pytest

from tests.released import surface
from tests.support.daemon import RpcError


def missing(kind, todays):
    return sorted(set(json.loads(surface.RELEASED.read_text())[kind]) - todays)


def test_every_released_command_and_flag_is_offered(sandbox):
    assert missing("commands", surface.commands(sandbox)) == []


def test_the_client_exports_every_released_name_with_its_methods_and_parameters():
    assert missing("client", surface.client_names(sys.executable)) == []


def test_every_released_key_method_parameter_and_metric_is_served(sandbox):
    assert missing("replies", surface.replies(sandbox)) == []
    assert missing("metrics", surface.metrics(sandbox)) == []


def test_an_unknown_key_or_parameter_is_refused_so_a_forgotten_one_would_be(sandbox):
    sandbox.config.write_text("no_such_key = 1\n" + surface.every_key(sandbox))
    refused = sandbox.cli("serve", "--metrics", "off")
    assert (refused.returncode, "no_such_key" in refused.stderr) == (2, True)

    wire = sandbox.serve("")
    for method in surface.REQUESTS:
        with pytest.raises(RpcError, match="no_such_parameter"):
            wire.call(method, no_such_parameter=1)
