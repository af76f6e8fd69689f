import pytest

from tests.support.daemon import write_skill

# Each skill's locks, then what it calls.
CROSSED = {"p": ("/a", "pb"), "pb": ("/b", ""), "q": ("/b", "qa"), "qa": ("/a", "")}
RING = {f"r{n}": (f"/{n}", f"c{(n + 1) % 4}") for n in range(4)} | {
    f"c{n}": (f"/{n}", "") for n in range(4)
}


def write(library, skills):
    for name, (locks, calls) in skills.items():
        write_skill(library, name, f"writes_to: [{locks}]\ndepends_on: [{calls}]")


def deadlocks(cli, library, *flags):
    rows = cli("graph", library, "--json", *flags).json
    return {row["name"]: " ".join(row["deadlock"]) for row in rows if row["deadlock"]}


@pytest.mark.parametrize(
    ("skills", "holders", "cycle"),
    [
        (CROSSED, "p q", "p pb q qa p"),
        (CROSSED | {"pb": ("/b/x.md", ""), "qa": ("/", "")}, "p q", "p pb q qa p"),
        (CROSSED | {"p": ("/a", "via"), "via": ("", "pb")}, "p q", "p via pb q qa p"),
        (CROSSED | {"p": ("/a", "q")}, "p q", "p q q qa p"),
        (RING, "r0 r1 r2 r3", "r0 c1 r1 c2 r2 c3 r3 c0 r0"),
        (RING | {"r1": ("/1, /gate", "c2"), "r3": ("/3, /gate", "c0")}, "", None),
        (CROSSED | {"p": ("/a, /b", "pb")}, "", None),
        (CROSSED | {"pb": ("/bb", "")}, "", None),
        (CROSSED | {"p": ("/a", "qa"), "q": ("/a", "qa")}, "", None),
        (CROSSED | {"qa": ("/a", "q")}, "", None),
    ],
)
def test_skills_can_deadlock_only_if_they_can_all_hold_their_locks_at_once(
    cli, library, skills, holders, cycle
):
    write(library, skills)
    assert deadlocks(cli, library) == dict.fromkeys(holders.split(), cycle)


def test_bare_folders_make_nobody_wait_until_lock_root_is_set(cli, library, tmp_path):
    write(library, {name: (f"{locks[1:]}/", calls) for name, (locks, calls) in CROSSED.items()})
    assert deadlocks(cli, library) == {}
    (tmp_path / "c.toml").write_text('lock_root = "/srv"')
    assert set(deadlocks(cli, library, "--config", tmp_path / "c.toml")) == {"p", "q"}


def test_the_deadlock_that_is_foretold_is_the_one_that_the_daemon_breaks(cli, sandbox):
    write(sandbox.library, CROSSED)
    wire = sandbox.serve()
    p, q = (wire.call("admit", skill=name)["run"] for name in "pq")
    assert wire.call("admit", skill="pb", parent=p)["verdict"] == "wait"
    assert wire.call("admit", skill="qa", parent=q)["cycle"] == ["qa", "p", "pb", "q", "qa"]

    assert cli("graph", sandbox.library).out.splitlines()[-3:] == [
        "Can deadlock: p -> pb -> q -> qa -> p",
        "  p calls pb, which needs /b, held by q",
        "  q calls qa, which needs /a, held by p",
    ]
    for form in ("dot", "mermaid"):
        assert cli("graph", sandbox.library, "--format", form).out.count("can deadlock") == 2


def test_audit_leads_with_what_breaks_and_folds_style(cli, library):
    write(library, CROSSED)
    write_skill(library, "terse", description="No full stop")
    done = cli("audit", library)
    assert (done.status, done.out.splitlines()[0]) == (
        0,
        "2 skills (p, q) may fail to load or to run.",
    )
    assert "deadlock: it can deadlock: p -> pb -> q -> qa -> p (p calls pb" in done.out
    assert "1  on style" in done.out
    assert "terse" not in done.out
    for flag in ("--style", "--strict", "--all", "--json"):
        assert "no-full-stop" in cli("audit", library, flag).out


def test_a_long_chain_that_points_backwards_has_no_deadlock(cli, library):
    write(library, {f"s{n}": (f"/{n}", f"s{n - 1}" if n else "") for n in range(300)})
    assert deadlocks(cli, library) == {}
