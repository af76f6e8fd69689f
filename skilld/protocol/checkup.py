"""What the checks find. `docs/doctor.md` describes each check."""

from typing import Literal

from msgspec import Struct

# A problem lets work escape the operator's policy, or escape their notice. Nothing else fails.
Severity = Literal["problem", "warning", "hint"]


class Finding(Struct, frozen=True):
    """`message` says what is wrong, and `remedy` what to do, unless the message has said so."""

    check: str
    severity: Severity
    message: str
    remedy: str = ""
    host: str | None = None
    profile: str | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".rstrip()
