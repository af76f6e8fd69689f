"""The rows of a Claude Code transcript, as far as an import reads them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from msgspec import Struct

from skilld.history.reading import Skipped, json_rows

_ROW_START: Final = b'{"parentUuid":'


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class Message(Struct, gc=False):
    content: str | list[Block] | None = None
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None

    def blocks(self, kind: str) -> list[Block]:
        listed = self.content if isinstance(self.content, list) else []
        return [block for block in listed if block.type == kind]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block.text for block in self.blocks("text"))


class ToolOutcome(Struct, gc=False):
    status: Any = None


class Attachment(Struct, gc=False):
    """Of type `model_call`, it tells of a call outside the conversation, such as a compaction."""

    type: str = ""
    sent: Message | None = None
    came: Message | None = None


class Row(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    timestamp: str | None = None
    uuid: str | None = None
    cwd: str | None = None
    session_id: str | None = None
    # Only in a row copied from another conversation: the one that made the call.
    request_session_id: str | None = None
    request_id: str | None = None
    agent_id: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    attribution_skill: str | None = None
    message: Message | None = None
    tool_use_result: ToolOutcome | str | list[Any] | None = None
    attachment: Attachment | None = None


def read_rows(path: Path, skipped: Skipped) -> Iterator[Row]:
    return json_rows(
        path, Row, skipped, lambda fields: fields.get("type") in ("user", "assistant"), _ROW_START
    )
