"""The past: importing what the hosts remember, and trying policies on it. No host is named here.

A host's `history` module gives `Session`s of `steps`. An import cuts those into `turns`, has the
`player` put them to a kernel, and writes the lines that were not `counted` before.
"""
