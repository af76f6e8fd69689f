"""The rules in `skilld.toml` that can match no work, and so limit nothing."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Final

from skilld.checks.names import FIELDS, Names
from skilld.config import Config, Filters, fits
from skilld.protocol.checkup import Finding, Severity

# The hosts can list these. The other names are only known once some work has had them.
LISTED_FIELDS: Final = ("profile", "host", "job")
MAX_NAMED: Final = 8
MAX_COMPARED: Final = 1000


def findings(config: Config, names: Names) -> list[Finding]:
    """The hosts, and then the ledger, are read only while a rule is left in doubt."""
    for read in (names.read_hosts, names.read_ledger):
        if any(_unmatched(config, names)):
            read()
    return list(_unmatched(config, names))


def _unmatched(config: Config, names: Names) -> Iterator[Finding]:
    for cap in config.caps:
        if cap.scope == "local":  # A fleet's cap may be meant for another machine's work.
            yield from _of_filters(f"The cap `{cap.name}`", cap, names)
    for number, reserve in enumerate(config.quota_reserves, 1):
        yield from _of_filters(f"Quota reserve {number}", reserve, names)
    for job in config.jobs:
        yield from _of_filters(f'[jobs."{job}"]', Filters(job=job), names)
    for profile in config.profiles:
        if profile not in names.known["profile"]:
            message = f'[profiles."{profile}"] matches nothing: there is no such profile.'
            remedy = _remedy("profile", profile, names)
            if set(profile) & set("*?["):
                remedy = f"This table takes a name, and no glob. {remedy}"
            yield Finding("unmatched", "problem", message, remedy)


def _of_filters(rule: str, filters: Filters, names: Names) -> Iterator[Finding]:
    for field in Filters.__struct_fields__:
        if getattr(filters, field) == ():
            message = f"{rule} matches nothing: its `{field}` is an empty list."
            yield Finding("unmatched", "problem", message, "Remove that key to match all.")
    for field in FIELDS:
        given = getattr(filters, field)
        globs = (given,) if isinstance(given, str) else given or ()
        strays = [glob for glob in globs if not _fitting(field, glob, names)]
        for glob in strays:
            severity: Severity = "warning"
            if field not in LISTED_FIELDS:
                if not names.known[field]:
                    continue  # With no work yet, there is nothing to hold it against.
                message = f"{rule} names the {field} `{glob}`, which no work has had so far."
            elif len(strays) < len(globs):
                message = f"{rule} names the {field} `{glob}`, and there is none such."
            else:
                severity = "problem"
                message = f"{rule} matches nothing: there is no {field} `{glob}`."
            yield Finding("unmatched", severity, message, _remedy(field, glob, names))
    if filters.host and filters.profile:
        yield from _of_pair(rule, filters, names)


def _of_pair(rule: str, filters: Filters, names: Names) -> Iterator[Finding]:
    profiles = [name for name in names.known["profile"] if fits(name, filters.profile)]
    hosts = {host for profile in profiles for host in names.hosts_of.get(profile, ())}
    is_host_known = any(fits(host, filters.host) for host in names.known["host"])
    if profiles and is_host_known and not any(fits(host, filters.host) for host in hosts):
        message = f"{rule} matches nothing: no host that it names has a profile that it names."
        yield Finding("unmatched", "problem", message, "Remove its `host` or its `profile`.")


def _fitting(field: str, glob: str, names: Names) -> bool:
    known = names.known[field]
    if field == "project":
        known = known | {path.rpartition("/")[2] for path in known}
    return any(fits(name, glob) for name in known)


def _remedy(field: str, glob: str, names: Names) -> str:
    known = sorted(names.known[field])
    mend = "Correct skilld.toml, and run `skilld reload`."
    if field == "job":
        mend = "If it has yet to run, its first run ends this. If not, correct skilld.toml."
    if field == "profile" and glob in names.known["host"]:
        return f'For all of that host\'s work, write host = "{glob}". {mend}'
    if nearest := get_close_matches(glob, known[:MAX_COMPARED], n=1):
        return f"Did you mean `{nearest[0]}`? {mend}"
    more = ", ..." if known[MAX_NAMED:] else ""
    return f"The {field}s are: {', '.join(known[:MAX_NAMED]) or 'none'}{more}. {mend}"
