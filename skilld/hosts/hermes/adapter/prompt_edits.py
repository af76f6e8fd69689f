"""What skilld changes in a conversation's requests.

Hermes keeps the unchanged text as its history, so the same edits are made again to every request,
in any process. Otherwise the provider's prompt cache would miss.
"""

import contextlib
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any
from zlib import adler32, crc32

from ....locations import state_folder
from . import index_block
from .formats import Request, history_key, text_of

VERSION = 1
FOLDER_NAME = "hermes-prompts"
MAX_IN_MEMORY = 200
MAX_ON_DISK = 2000


@dataclass
class Edits:
    # Fixed at the conversation's first request: lines taken from the index, a line added to it,
    # and the bodies that follow the system text.
    dropped: list[str] = field(default_factory=list)
    footer: str = ""
    preamble: str = ""
    # Skills that Hermes chose not to list, and those whose lines did not fit after all.
    unlisted: list[str] | None = None
    trimmed: list[str] = field(default_factory=list)
    # What is appended to a user's message, by the message's mark.
    notes: dict[str, str] = field(default_factory=dict)
    # Whether `skill_done` is among the tools. This too is fixed at the first request.
    lists_skill_done: bool = False

    def applied_to(self, request: Request) -> Request:
        if not (self.dropped or self.preamble or self.notes):
            return request
        key = history_key(request)
        edited = {**request, key: list(request.get(key) or ())}
        history = edited[key]
        for position, mark in marked_messages(request) if self.notes else ():
            if note := self.notes.get(mark):
                content = _appended(history[position]["content"], note)
                history[position] = {**history[position], "content": content}
        for position, message in enumerate(history) if self.dropped else ():
            if message.get("role") == "user" and "content" in message:
                history[position] = {**message, "content": _mapped(message["content"], self._news)}
        if holder := next((name for name in ("system", "instructions") if edited.get(name)), None):
            edited[holder] = self._system(edited[holder])
        elif history and history[0].get("role") in ("system", "developer"):
            history[0] = {**history[0], "content": self._system(history[0].get("content"))}
        return edited

    def _news(self, text: str) -> str:
        return index_block.thinned_news(text, self.dropped)

    def _system(self, content: Any) -> Any:
        if self.dropped:
            content = _mapped(
                content, lambda text: index_block.thinned(text, self.dropped, self.footer)
            )
        return _appended(content, self.preamble) if self.preamble else content


def marked_messages(request: Request) -> Iterator[tuple[int, str]]:
    """Each user message's position, and a mark that finds it again in a longer history."""
    seen: Counter[str] = Counter()
    for position, message in enumerate(request.get(history_key(request)) or ()):
        if message.get("role") == "user" and (text := text_of(message.get("content"))):
            checksum = _checksum(text)
            seen[checksum] += 1
            yield position, f"{checksum}-{seen[checksum]}"


def _checksum(text: str) -> str:
    data = text.encode("utf-8", "surrogatepass")
    return f"{crc32(data):08x}{adler32(data):08x}"


def _has_text(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str)


def _mapped(content: Any, edit: Callable[[str], str]) -> Any:
    if isinstance(content, list):
        return [{**b, "text": edit(b["text"])} if _has_text(b) else b for b in content]
    return edit(content) if isinstance(content, str) else content


def _appended(content: Any, text: str) -> Any:
    """Within the last block, since Hermes turns text into a block and back as cache marks move."""
    if not isinstance(content, list):
        return _mapped(content, lambda own: f"{own}\n\n{text}")
    last = max((place for place, block in enumerate(content) if _has_text(block)), default=0)
    edited = _mapped(content[last : last + 1], lambda own: f"{own}\n\n{text}")
    return [*content[:last], *edited, *content[last + 1 :]]


class EditStore:
    """Each conversation's edits. Losing them costs one miss of the cache, so faults are ignored."""

    def __init__(self, state: str | None) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._recent: dict[str, Edits] = {}

    def find(self, conversation: str) -> Edits | None:
        if edits := self._recent.get(conversation):
            return edits
        try:
            with open(self._path(conversation), "rb") as file:
                stored = json.load(file)
            return Edits(**stored["edits"]) if stored["v"] == VERSION else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def keep(self, conversation: str, edits: Edits, may_resume: bool) -> None:
        with self._lock:
            is_new = self._recent.pop(conversation, None) is None
            self._recent[conversation] = edits
            if len(self._recent) > MAX_IN_MEMORY:
                del self._recent[next(iter(self._recent))]
        if may_resume:
            with contextlib.suppress(OSError):
                self._write(self._path(conversation), edits)
                if is_new:
                    self._forget_oldest()

    def _folder(self) -> str:
        return os.path.join(state_folder(self._state), FOLDER_NAME)

    def _path(self, conversation: str) -> str:
        return os.path.join(self._folder(), f"{_checksum(conversation)}.json")

    def _write(self, path: str, edits: Edits) -> None:
        for folder in (state_folder(self._state), self._folder()):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        draft = f"{path}.{os.getpid()}"
        with open(draft, "w") as file:
            json.dump({"v": VERSION, "edits": asdict(edits)}, file)
        os.replace(draft, path)

    def _forget_oldest(self) -> None:
        files = list(os.scandir(self._folder()))
        if len(files) > MAX_ON_DISK:
            for file in sorted(files, key=lambda file: file.stat().st_mtime)[: len(files) // 10]:
                os.unlink(file.path)
