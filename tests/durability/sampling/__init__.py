"""How the samples in `formats/` were made. Once committed, none is edited or made again.

`python -m tests.durability.sampling` writes an example of each field that has no sample yet, which
pins its name and type. With a NAME it writes that folder from a real daemon, which also pins what
the values mean. The release writes those named `v1-*`. Today's code writes `later-X`, by the
function X in `later.py`.
"""
