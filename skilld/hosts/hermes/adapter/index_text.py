"""The words in which bodies and lines are handed to the model, and how to find them again."""

import json
import os
import re
from collections.abc import Iterable

_BODY = re.compile(r'^<loaded_skill name=("(?:[^"\\\n]|\\.)*")', re.M)


def body(name: str, text: str, path: str | None = None) -> str:
    attributes = f"name={_quoted(name)}"
    if path is not None:
        folder = os.path.dirname(path)
        attributes += f" folder={_quoted(folder)}"
        text = text.replace("${HERMES_SKILL_DIR}", folder)
    return f"<loaded_skill {attributes}>\n{text.strip()}\n</loaded_skill>"


def bodies_in(text: str) -> set[str]:
    found = set()
    # Every text of a conversation comes here at every call, and `in` is the far faster search.
    for quoted in _BODY.findall(text) if "<loaded_skill " in text else ():
        try:
            found.add(json.loads(quoted))
        except ValueError:
            continue  # Somebody else's text.
    return found


def loaded(bodies: Iterable[str]) -> str:
    return _headed("These skills are already loaded. Follow them where they apply.", bodies)


def dependencies(skill: str, bodies: Iterable[str]) -> str:
    return _headed(f'The skill "{skill}" builds on these, in this order.', bodies)


def offered(lines: Iterable[str]) -> str:
    heading = "These skills are also available. Load one with skill_view if it is relevant."
    return _headed(heading, (f"- {line}" for line in lines))


def footer(count: int) -> str:
    return f"  ({count} more skills are not shown; skills_list names them)\n" if count else ""


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _headed(heading: str, parts: Iterable[str]) -> str:
    text = "\n".join(parts)
    return text and f"[skilld] {heading}\n{text}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
