"""The checks of whether everything is governed, which `doctor` and the daemon both run.

None of them starts a host's program or asks the daemon. They read the disk, so the daemon runs them
in a thread.
"""
