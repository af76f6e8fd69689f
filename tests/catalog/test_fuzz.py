"""No file may crash a reader, and no mishap elsewhere in a file may change a declared policy."""

import json

import msgspec
import networkx as nx
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from skilld.catalog.audit import wording
from skilld.catalog.dependencies import find_cycles
from skilld.catalog.roots import Root
from skilld.catalog.skill import parse_skill
from skilld.config import SkillSection
from skilld.hosts import rulebook
from skilld.model import TIERS, Budget, Manifest

PATH = "/skills/folder/SKILL.md"

fragments = st.sampled_from(
    [
        *("name", "description", "priority", "tier", "budget", "max_tokens", "max_wall_seconds"),
        *("max_cost_usd", "writes_to", "depends_on", "metadata", "skilld", "tags", "platforms"),
        *(": ", ": ", ":", "\n", "\n", "\n  ", "\n\t", "\n- ", "\n---\n", "\n...\n", ".", ",", " "),
        *("[", "]", "{", "}", "'", '"', "|", ">", "&a ", "*a", "<<", "!!int ", "? ", "#", "%"),
        *(
            "8",
            "000",
            "1e99",
            "k",
            "-",
            "meta",
            "\x00",
            "\x85",
            "\xa0",
            "\u2028",
            "\\ud800",
            "\u0663",
        ),
    ]
)
soup = st.lists(fragments, max_size=30).map("".join)
files = st.one_of(st.binary(), soup.map(lambda text: f"---\n{text}\n---\nBody".encode()))

names = st.lists(st.from_regex(r"[a-z]{1,5}/", fullmatch=True), max_size=2, unique=True).map(tuple)
counts = st.none() | st.integers(0, 10**15)
amounts = st.none() | st.integers(0, 10**8).map(lambda cents: cents / 100)
manifests = st.builds(
    Manifest,
    st.none() | st.integers(0, 100),
    st.none() | st.sampled_from(TIERS),
    st.builds(Budget, counts, counts, amounts, counts, amounts, counts),
    names,
    names,
    names,
)


@settings(max_examples=400)
@given(files)
def test_any_file_loads_with_a_policy_that_the_configuration_would_accept(data):
    skill = parse_skill(PATH, data)
    assert skill.name
    assert all(warning.line >= 1 for warning in skill.warnings)
    written = msgspec.structs.replace(skill.manifest, advisory=())
    msgspec.json.decode(msgspec.json.encode(written), type=SkillSection)
    msgspec.json.encode(skill)
    for rules in rulebook().by_host.values():
        assert len(rules.listing(Root("/skills", rules), skill, data).shown) <= rules.max_chars


@settings(max_examples=60)
@given(manifests, st.booleans(), st.sampled_from(["", "a: b: c", "a: [x] y", "a: @b", "a: 'b"]))
def test_a_written_policy_is_read_back_whatever_is_wrong_beside_it(manifest, flow, mishap):
    fields = json.loads(msgspec.json.encode(manifest))
    written = yaml.safe_dump({"name": "x", **fields}, default_flow_style=None if flow else False)
    written = written if written[0] != "{" else yaml.safe_dump(yaml.safe_load(written))
    data = f"---\n{mishap}\n{written}---\n".encode()
    assert msgspec.structs.replace(parse_skill(PATH, data).manifest, advisory=()) == manifest


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["when", "a", "plan", "or", "x,", "(y", "z)", "for", "it."])))
def test_a_suggestion_always_fits(words):
    suggestion = wording.suggestion("Does much. Use when " + " ".join(words), 60)
    assert suggestion is None or (len(suggestion) <= 60 and suggestion.endswith("."))


nodes = st.sampled_from("abcdefg")


@given(st.dictionaries(nodes, st.lists(nodes, max_size=3)))
def test_exactly_the_nodes_that_reach_a_cycle_are_given_one(edges):
    graph = nx.DiGraph(edges)
    cycles = find_cycles(edges)
    for node in graph:
        reachable = graph.subgraph({node} | nx.descendants(graph, node))
        assert (node in cycles) != nx.is_directed_acyclic_graph(reachable)
        if cycle := cycles.get(node):
            assert cycle[0] == cycle[-1]
            assert len(cycle) > 1
            assert nx.is_path(reachable, list(cycle))
