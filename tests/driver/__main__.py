"""Drive real daemons at random: `python -m tests.driver --requests N --restarts N --seed S`."""

import argparse
import sys
import time

from tests.driver.checks import FindingError
from tests.driver.drive import drive

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--requests", type=int, default=20_000)
parser.add_argument("--restarts", type=int, default=20)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--alone", action="store_true", help="one daemon and no Redis, not a fleet")
parser.add_argument("--keep", metavar="FOLDER", help="copy logs and state here after a finding")
args = parser.parse_args()

began = time.monotonic()
try:
    counts = drive(args.requests, args.restarts, args.seed, fleet=not args.alone, keep=args.keep)
except FindingError as finding:
    sys.exit(f"Seed {args.seed}: {finding}")
print(", ".join(f"{count:,} {what}" for what, count in counts.most_common()))
print(f"No finding in {args.requests:,} requests and {time.monotonic() - began:.0f} s.")
