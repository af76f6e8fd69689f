"""How the release made the samples in `formats/v1-*`, which are never edited or made again.

    python -m tests.durability.sampling NAME...

writes those folders. A later sample is one more function, run with the code that needs it.
"""
