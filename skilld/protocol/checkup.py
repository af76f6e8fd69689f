"""What the checks find. `docs/watching.md` describes each check."""

from collections.abc import Iterable
from typing import Final, Literal, get_args

from msgspec import Struct

from skilld.text import counted

# A problem lets work escape the operator's policy, or escape their notice. Nothing else fails.
Severity = Literal["problem", "warning", "hint"]
SEVERITIES: Final[tuple[Severity, ...]] = get_args(Severity)
# The checks that the daemon runs. `doctor` adds a few that only a shell can make.
CHECKS: Final = (
    "daemon",
    "unattached",
    "disabled",
    "adapter",
    "config",
    "unmatched",
    "notify",
    "observe",
    "paused",
)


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


class Checked(Struct):
    """The reply to `check`. The digest is that of the configuration in force."""

    findings: list[Finding]
    state: str
    config_path: str | None
    config_digest: str


def sentences(findings: Iterable[Finding], severity: Severity) -> list[str]:
    return [str(finding) for finding in findings if finding.severity == severity]


def verdict(findings: list[Finding]) -> str:
    problems, warnings = (len(sentences(findings, each)) for each in ("problem", "warning"))
    if problems:
        return f"Found {counted(problems, 'problem')}: work can escape your policy, or your notice."
    return "No problems found" + (f", and {counted(warnings, 'warning')}." if warnings else ".")


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
