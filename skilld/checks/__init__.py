"""The checks of whether everything is governed, which `doctor` and the daemon both run.

None of them starts a host's program or asks the daemon. Each gives `protocol.checkup.Finding`s.
"""
