"""Hermes' cron jobs, and the skills that each one pastes into its prompt."""

import json
import re
from pathlib import Path
from typing import Any, Final

from skilld.catalog import yaml_tree
from skilld.catalog.rules import Job
from skilld.catalog.skill import read_bytes
from skilld.decoding import decode
from skilld.errors import SkilldError

MAX_JOBS_BYTES: Final = 32 * 1024 * 1024


def read_jobs(home: Path) -> list[Job]:
    """Raises: SkilldError, if the profile has a file of jobs that cannot be read."""
    jobs = stored_jobs(home)
    bundles = _bundles(Path(home, "skill-bundles")) if jobs else {}
    return [_job(job, bundles) for job in jobs]


def stored_jobs(home: Path) -> list[dict[str, Any]]:
    """Each job as Hermes keeps it. Raises as `read_jobs` does."""
    path = Path(home, "cron", "jobs.json")
    if not path.is_file():
        return []
    try:
        if path.stat().st_size > MAX_JOBS_BYTES:
            raise ValueError(f"it is over {MAX_JOBS_BYTES:,} bytes")
        # Hermes, too, accepts raw control characters and a bare list.
        stored = json.loads(decode(path.read_bytes()).text, strict=False)
        jobs = stored.get("jobs", []) if isinstance(stored, dict) else stored
        if isinstance(jobs, dict):
            jobs = list(jobs.values())  # By id, until Hermes repairs the file.
        if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
            raise ValueError("it holds no list of jobs")
    except (OSError, ValueError, RecursionError) as error:
        raise SkilldError(f"{path} cannot be read, so its jobs are left out: {error}") from None
    return jobs


def _job(job: dict[str, Any], bundles: dict[str, list[str]]) -> Job:
    named = job.get("skill") if job.get("skills") is None else job["skills"]
    given = (str(name or "").strip() for name in (named if isinstance(named, list) else [named]))
    skills = [
        member
        for name in filter(None, given)
        for member in bundles.get(name.lstrip("/").replace("_", "-"), [name])
    ]
    return Job(
        name=str(job.get("name") or job.get("id") or "unnamed"),
        schedule=str(job.get("schedule_display") or ""),
        enabled=bool(job.get("enabled", True)),
        # A job that only runs a script sends no prompt.
        skills=() if job.get("no_agent") else tuple(dict.fromkeys(skills)),
    )


def _bundles(folder: Path) -> dict[str, list[str]]:
    """By slash command. Hermes skips a bundle that it cannot read."""
    bundles: dict[str, list[str]] = {}
    for path in (*sorted(folder.glob("*.yaml")), *sorted(folder.glob("*.yml"))):
        try:
            fields = yaml_tree.parse(decode(read_bytes(str(path))).text)
        except (OSError, yaml_tree.YamlError):
            continue
        if isinstance(fields, yaml_tree.Pairs) and isinstance(
            skills := fields.get("skills"), yaml_tree.Items
        ):
            name = fields.get("name")
            title = (name.text if isinstance(name, yaml_tree.Text) else "") or path.stem
            members = [
                item.text.strip() for item in skills.items if isinstance(item, yaml_tree.Text)
            ]
            bundles.setdefault(_command(title), members)
    return bundles


def _command(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", re.sub(r"[^\w -]", "", name.lower())))
