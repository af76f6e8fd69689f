import subprocess
import sys

PROGRAM = """
import gc, weakref
from skilld.daemon.interpreter import tune
class Cycle: pass
runs = ["a"]
tune(lambda: bool(runs))
cycle = Cycle(); cycle.me = cycle; seen = weakref.ref(cycle)
gc.collect(); del cycle
gc.collect(); print(seen() is None)
runs.clear()
gc.collect(); print(seen() is None)
"""


def test_what_survived_a_collection_is_walked_again_only_when_no_run_is_live():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM]).split() == [b"False", b"True"]
