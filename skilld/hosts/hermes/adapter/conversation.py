"""Which skills a request carries, and which of them are new in this turn."""

from collections.abc import Iterator

from ....tokens import estimate_tokens
from . import formats
from .pastes import find_pastes, viewed_skill


class Conversation:
    """Read from the request itself, so that it is right after a resume or a compression."""

    def __init__(self, request: formats.Request) -> None:
        texts = list(formats.texts(request))
        replies = [index for index, (role, _) in enumerate(texts) if role == "assistant"]
        end = replies[-1] + 1 if replies else 0
        self._history, self._news = texts[:end], texts[end:]

    def skills_in_context(self) -> set[str]:
        return set(_skills_in(self._history + self._news))

    def carried_skill(self) -> str | None:
        """The last body that an earlier turn left behind."""
        skills = list(_skills_in([entry for entry in self._history if entry[0] != "system"]))
        return skills[-1] if skills else None

    def active_pastes(self) -> Iterator[tuple[str, int]]:
        """Skills and their tokens. A preload is active in each turn, and paid for in the first."""
        for role, text in self._history:
            if role == "system":
                yield from ((paste.skill, 0) for paste in find_pastes(text))
        for role, text in self._news:
            if role != "tool":
                yield from ((skill, estimate_tokens(body)) for skill, body in find_pastes(text))


def _skills_in(texts: list[tuple[str, str]]) -> Iterator[str]:
    for role, text in texts:
        if role == "tool" and (skill := viewed_skill(text)):
            yield skill
        elif role in ("system", "user"):
            yield from (paste.skill for paste in find_pastes(text))
