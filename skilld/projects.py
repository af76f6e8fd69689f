"""The project that a folder belongs to."""

import os


def project_of(workdir: str) -> str:
    """The top of the repository that holds the folder, or else the folder itself."""
    folder = workdir = os.path.normpath(workdir)
    while not os.path.lexists(os.path.join(folder, ".git")):
        folder, below = os.path.dirname(folder), folder
        if folder == below:
            return workdir
    return folder
