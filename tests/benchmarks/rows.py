"""Every row: a function from a `Scale` to figures."""

from tests.benchmarks import (
    capped,
    crowds,
    fleet,
    footprint,
    reports,
    requests,
    scheduling,
    stalls,
    steps,
)

ROWS = {
    "round-trip": requests.round_trip,
    "connections": requests.connections,
    "pipelined": requests.pipelined,
    "capped": capped.check_and_charge,
    "fleet": fleet.round_trip,
    "crowd": crowds.round_trip,
    "deadlock": crowds.deadlock,
    "memory": footprint.memory,
    "ready": footprint.ready,
    "restart": footprint.restart,
    "run": footprint.run_command,
    **steps.ROWS,
    "report": reports.report,
    "report-growth": reports.against_released,
    "scheduling": scheduling.against_first_come,
    "rescan": stalls.rescan,
    "scrape": stalls.scrape,
    "top": stalls.top,
    "ps": stalls.ps,
    "compaction": stalls.compaction,
}
