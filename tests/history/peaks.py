"""The peak resident memory of one command."""

import os
import subprocess
import sys

from tests.support.daemon import SKILLD


def peak_megabytes(box, *words):
    child = subprocess.Popen([*SKILLD, *words], env=box.env, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 10**6
    print(f"{' '.join(words)}: peak {peak:.0f} MB, {used.ru_utime + used.ru_stime:.1f} s of CPU")
    return peak
