"""Fields that came after the release. Each sample is written by the code that brought them."""

import shutil
import signal

from tests.durability.sampling.states import POLICY


def traffic(sandbox, folder):
    """A provider limit's traffic, with what turns its times into Unix times."""
    wire = sandbox.serve(POLICY)
    run = wire.call("admit", skill="caller")["run"]
    wire.call("checkpoint", run=run, reserve=50, model="house", provider="narrow")
    sandbox.stop(signal.SIGKILL)
    shutil.copy(sandbox.state / "journal.jsonl", folder)
