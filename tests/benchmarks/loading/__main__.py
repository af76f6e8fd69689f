"""Tokens saved by an index budget, beside how often the right skill is still offered.

    python -m tests.benchmarks.loading LIBRARY

Real Hermes builds its index from LIBRARY. Each request then opens a conversation through the
plugin and the real daemon, and the figures are read from the request that would be sent.
`docs/performance.md` names the library for which `requests.jsonl` was model-labelled.
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from statistics import mean

from skilld.catalog.library import Library
from skilld.config import Config
from skilld.hosts import rulebook
from skilld.hosts.hermes.adapter.index_block import block_in, names_in
from skilld.hosts.hermes.adapter.index_text import bodies_in
from skilld.hosts.hermes.adapter.plugin import Plugin
from skilld.tokens import estimate_tokens
from tests.support.daemon import Sandbox
from tests.support.hermes import Hermes
from tests.support.model_server import ModelServer

BUDGETS = (None, 8000, 4000, 2000, 1000, 0)
QUOTE_WORDS = 4


def phrases(text):
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[n : n + QUOTE_WORDS]) for n in range(len(words) - QUOTE_WORDS + 1)}


def check_labels(requests, library):
    catalog = Library(Config(), [library], rules=rulebook()).catalog("default")
    for request in filter(lambda request: request["skill"], requests):
        skill = catalog.find(request["skill"])
        if skill is None:
            raise SystemExit(f"{library} lacks the skill {request['skill']!r}.")
        if phrases(request["request"]) & phrases(skill.description):
            raise SystemExit(f"{request['request']!r} quotes the description of {skill.name}.")


def hermes_system_text(sandbox, library):
    with ModelServer() as model:
        hermes = Hermes(sandbox, model)
        shutil.copytree(library, hermes.root / "skills", dirs_exist_ok=True)
        hermes.ask("Hello.")
        return model.calls[0].system


def conversations(sandbox, config, system, requests):
    """The system text and the user's message that each request would be sent as."""
    shutil.rmtree(sandbox.state, ignore_errors=True)
    sandbox.serve(config, discover=True)
    plugin, sent = Plugin(str(sandbox.socket), str(sandbox.state), lambda: "default"), []

    def send(request):
        sent.append([message["content"] for message in request["messages"]])

    for number, request in enumerate(requests):
        messages = [("system", system), ("user", request["request"])]
        body = {"messages": [{"role": role, "content": text} for role, text in messages]}
        plugin.llm_execution(body, send, session_id=str(number), turn_id=str(number))
        plugin.turns.end_all()
    sandbox.stop()
    return sent


def budget_row(budget, requests, sent, whole_tokens):
    tokens, in_index, offered = [], 0, 0
    for request, (system, message) in zip(requests, sent, strict=True):
        note = message.removeprefix(request["request"])
        tokens.append(estimate_tokens(block_in(system) + note))
        is_listed = request["skill"] in names_in(block_in(system))
        in_index += is_listed
        offered += is_listed or f"\n- {request['skill']}: " in note
    cells = (
        "none" if budget is None else f"{budget:,}",
        f"{mean(tokens):,.0f}",
        f"{1 - mean(tokens) / whole_tokens:.0%}",
        *(f"{count} ({count / len(requests):.0%})" for count in (in_index, offered)),
    )
    return f"| {' | '.join(cells)} |"


def strong_matches(requests, sent):
    loads = [
        (request["skill"], bodies_in(text))
        for request, (_, text) in zip(requests, sent, strict=True)
    ]
    right = sum(skill in bodies for skill, bodies in loads)
    other = sum(bool(bodies) and skill not in bodies for skill, bodies in loads)
    return f"of {len(loads)} requests, {right} load the labelled body and {other} another"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("--set", choices=("held-out", "tuning"), default="held-out")
    args = parser.parse_args()
    lines = Path(__file__).with_name("requests.jsonl").read_text().splitlines()
    everything = [json.loads(line) for line in lines]
    check_labels(everything, args.library)
    requests = [request for request in everything if request["set"] == args.set]
    idle = [request for request in everything if request["set"] == "no-skill"]
    os.environ["SKILLD_PATIENCE_MS"] = "20000"

    with tempfile.TemporaryDirectory(prefix="skilld-bench-", dir="/tmp") as folder:
        sandbox = Sandbox(folder)
        try:
            system = hermes_system_text(sandbox, args.library)
            whole_tokens = estimate_tokens(block_in(system))
            print(f"{len(requests)} requests\n")
            print(
                "| Index budget | Tokens | Saved | In the index | Offered |\n|--:|--:|--:|--:|--:|"
            )
            for budget in BUDGETS:
                config = "" if budget is None else f"[loading]\nmax_index_tokens = {budget}"
                sent = conversations(sandbox, config, system, requests)
                print(budget_row(budget, requests, sent, whole_tokens), flush=True)
            for title, group in (
                ("With match = true", requests),
                ("The same, needing no skill", idle),
            ):
                sent = conversations(sandbox, "[loading]\nmatch = true", system, group)
                print(f"\n{title}: {strong_matches(group, sent)}.")
        finally:
            sandbox.close()


if __name__ == "__main__":
    main()
