import sys

from tests.durability.samples import FORMATS
from tests.durability.sampling import hosts, others, states
from tests.support.daemon import scratch_sandbox
from tests.support.released import as_released

RECIPES = {
    "v1-busy": states.busy,
    "v1-observing": states.observing,
    "v1-power-cut": states.power_cut,
    "v1-fleet": states.fleet,
    "v1-prices": others.prices,
    "v1-import": others.imported,
    "v1-audit": others.audit,
    "v1-hermes": hosts.hermes,
    "v1-claude-code": hosts.claude_code,
}

for name in sys.argv[1:]:
    (FORMATS / name).mkdir()
    with as_released(), scratch_sandbox() as sandbox:
        RECIPES[name](sandbox, FORMATS / name)
