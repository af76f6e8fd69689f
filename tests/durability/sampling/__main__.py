import sys

from tests.durability.samples import FORMATS
from tests.durability.sampling import fields, hosts, later, others, states
from tests.support.daemon import scratch_sandbox
from tests.support.released import as_released

RELEASED = {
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

if not sys.argv[1:]:
    fields.sample_new_fields()
for name in sys.argv[1:]:
    (FORMATS / name).mkdir()
    with scratch_sandbox() as sandbox:
        if name in RELEASED:
            with as_released():
                RELEASED[name](sandbox, FORMATS / name)
        else:
            getattr(later, name.removeprefix("later-"))(sandbox, FORMATS / name)
