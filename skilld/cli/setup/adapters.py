"""Which of a host's profiles `setup` attaches, and which it leaves out."""

import argparse
import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skilld import locations
from skilld.cli.attach import placed_request
from skilld.cli.setup.plan import Plan, Step
from skilld.cli.shared.manifest_effects import effect_lines, effects_in
from skilld.config import Config
from skilld.errors import SkilldError
from skilld.hosts import Host
from skilld.hosts.install import choices
from skilld.hosts.install.setup import Installation


def plan_adapter(plan: Plan, host: Host, args: argparse.Namespace, config: Config) -> None:
    title, setup, found = host.declaration.title, host.setup, host.setup.inspect()
    left_out = _left_out(host, found, Path(locations.state_folder(args.state)))
    for name in left_out:
        target = host.name if name == host.name else f"{host.name} --profile {shlex.quote(name)}"
        plan.remarks.append(f"{title}: {name} stays left out. `skilld attach {target}` governs it.")
    wanted = tuple(each.profile for each in found if each.profile not in left_out)
    if not wanted:
        return
    request = replace(placed_request(args), profiles=wanted)
    preview = setup.attach(replace(request, dry_run=True))
    if preview == [f"{name}: already attached" for name in wanted]:
        plan.remarks.append(f"{title} is attached, and up to date.")
        return

    def attach() -> Iterator[str]:
        yield from setup.attach(request)
        if left_out:
            # These have no adapter, so this only notes the choice.
            setup.detach(replace(request, profiles=left_out))

    effects = effect_lines(effects_in(host, wanted, config))
    plan.steps.append(Step(title, [f"Attach {title}.", *preview, *effects], attach))


def _left_out(host: Host, found: list[Installation], state: Path) -> tuple[str, ...]:
    bare = [each for each in found if not each.is_attached]
    # `attach` writes a damaged note anew.
    with contextlib.suppress(SkilldError):
        if chosen := choices.read(state, host.name):
            return tuple(e.profile for e in bare if chosen.get(str(e.folder)) == "left out")
    # 0.1.0 kept no note. A profile that is older than its last `attach` was passed over by it.
    receipt = Path(host.setup.folder, host.setup.receipt_name)
    receipts = (each.folder / receipt for each in found if each.is_attached)
    attached_ns = max((path.stat().st_ctime_ns for path in receipts if path.exists()), default=0)
    return tuple(
        each.profile
        for each in bare
        if any(entry.lstat().st_ctime_ns < attached_ns for entry in each.folder.iterdir())
    )
