import json

import pytest

from skilld.hosts.hermes.adapter.pastes import find_pastes, viewed_skill


def invoked(name):
    return f'[IMPORTANT: The user has invoked the "{name}" skill, indicating so.]\n\nBody.\n\n'


@pytest.mark.parametrize(
    ("text", "skills"),
    [
        (invoked("a") + invoked("media/技能"), ["a", "media/技能"]),
        ('[IMPORTANT: The "a" skill is auto-loaded via config (skills.auto_load).]\nBody.', ["a"]),
        ('[Ann] [IMPORTANT: The "a" skill is auto-loaded. Follow it.]\nBody.', ["a"]),
        (
            'Skills loaded: a, b\n\n[Loaded as part of the "kit" skill bundle.]\nA.\n'
            '[Loaded as part of the "kit" skill bundle.]\nB.\n' + invoked("c"),
            ["a", "b", "c"],
        ),
        ("What does " + invoked("a"), []),
        ("Skills loaded: a, b", []),
        (
            invoked("a")
            + "The user has provided the following instruction alongside it:\n"
            + invoked("from-a-payload"),
            ["a"],
        ),
    ],
)
def test_only_hermes_own_notes_mark_a_paste(text, skills):
    assert [paste.skill for paste in find_pastes(text)] == skills


def test_a_paste_ends_before_the_users_own_text():
    (paste,) = find_pastes(invoked("a") + "[Skill directory: /a]\n\nA long question.")
    assert paste.body.strip() == invoked("a").strip()


def test_a_viewed_body_is_recognised_even_if_cut_short_but_a_support_file_is_not():
    body = json.dumps({"success": True, "name": 'say "hi"', "description": "", "content": "x" * 99})
    assert viewed_skill(body[:80]) == 'say "hi"'
    assert viewed_skill(json.dumps({"success": True, "name": "a", "file": "notes.md"})) is None


def test_a_result_that_only_looks_like_a_view_names_no_skill():
    assert viewed_skill(r'{"success": true, "name": "C:\skills", "description": ""}') is None
