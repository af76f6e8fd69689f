"""Counts work, which unlike time is the same on every machine."""

import cProfile


def calls_made(work, *arguments):
    """Of functions, both Python's and built in."""
    profile = cProfile.Profile()
    profile.runcall(work, *arguments)
    return sum(entry.callcount for entry in profile.getstats())
