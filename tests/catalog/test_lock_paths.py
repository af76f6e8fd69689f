import os

import pytest

from skilld.catalog.lock_paths import resolve


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("notes/", "HOME/notes"),
        ("~/notes/../diary.md", "HOME/diary.md"),
        ("link/today.md", "HOME/notes/today.md"),
        ("./out", "/project/out"),
        ("./../out", "/out"),
        ("notes/**/*.md", "HOME/notes"),
        ("notes/2026-*.md", "HOME/notes"),
        ("people/<name>.md", "HOME/people"),
        ("*.md", "HOME"),
        ("/*", "/"),
        pytest.param("link" + "/a" * 99, "HOME/notes" + "/a" * 99, id="deep"),
        pytest.param("a/" * 99 + "../" * 99 + "link", "HOME/notes", id="deep and back"),
    ],
)
def test_a_path_resolves_to_what_it_names(written, expected):
    home = os.path.realpath(os.environ["HOME"])
    os.symlink("notes", f"{home}/link")
    assert resolve([written], "/project", "~") == (expected.replace("HOME", home),)


def test_the_daemons_own_folder_is_never_used(monkeypatch):
    monkeypatch.chdir("/")
    assert resolve(["./a", "a"], None, "/vault") == ("/vault/a",)
