"""How the samples in `formats/` were made. Once committed, none is edited or made again.

`python -m tests.durability.sampling NAME` writes that folder. The release writes those named
`v1-*`. Today's code writes `later-X`, by the function X in `later.py`.
"""
