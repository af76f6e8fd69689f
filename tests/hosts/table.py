"""Writes the table in docs/hosts.md from the hosts' declarations."""

from collections import defaultdict
from pathlib import Path

from skilld.figures import duration
from skilld.hosts import HOSTS
from skilld.hosts.capabilities import Capability

PAGE = Path(__file__).parents[2] / "docs/hosts.md"
START, END = "<!-- Made by `python -m tests.hosts.table`. -->\n", "<!-- End of what is made. -->\n"


def lines():
    hosts = [host.declaration for host in HOSTS.values()]
    waits = (host.longest_wait_seconds for host in hosts)
    rows = [
        ["", *(host.title for host in hosts)],
        ["---"] * (len(hosts) + 1),
        ["Versions tested", *(", ".join(host.versions_run) for host in hosts)],
        [
            "Home",
            *(f"`{Path(h.home.default, h.home.below)}`, or by `{h.home.variable}`" for h in hosts),
        ],
        ["Longest wait", *(duration(s * 1000, exact=True) if s else "no limit" for s in waits)],
    ]
    for each in Capability:
        supports = [host.capabilities[each] for host in hosts]
        cells = (s.strength + "†" * bool(s.gap and s.strength == "enforced") for s in supports)
        rows.append([each.value.capitalize(), *cells])
    yield from (f"| {' | '.join(row)} |" for row in rows)
    yield from ("", "A † marks a gap. These are the gaps, and the reasons for the weaker words:")
    for each in Capability:
        titles = defaultdict(list)
        for host in hosts:
            if gap := host.capabilities[each].gap:
                titles[gap].append(host.title)
        if titles:
            yield from ("", f"**{each.value.capitalize()}**", "")
        for gap, names in titles.items():
            yield f"- {'All' if len(names) == len(hosts) else ', '.join(names)}: {gap}"


def with_table(text):
    before, rest = text.split(START)
    return "\n".join([before + START, *lines(), "", END + rest.split(END)[1]])


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
