"""The adapters' files, from the real hosts."""

import contextlib
import re
import sys

from tests.hosts.claude_code.scripts import load, shell
from tests.support.claude_code import ClaudeCode
from tests.support.hermes import Hermes
from tests.support.model_server import ModelServer, say, steps


def hermes(sandbox, folder):
    with ModelServer() as model, contextlib.closing(Hermes(sandbox, model)) as host:
        host.attach()
        host.skill("git", "tier: engineering", body="Body of git.")
        host.skill("sketch", "tier: creative")
        host.skill("invoices", "tier: domain", body="Body of it.", description="Chase invoices.")
        sandbox.serve(discover=True)
        host.run("chat", "-Q", "-q", "Chase the invoices.")
        keep(sandbox, host.root / "plugins/skilld/locations.json", folder / "locations.json")
        (edits,) = sandbox.state.glob("hermes-prompts/*")
        keep(sandbox, edits, folder / "hermes-prompts" / edits.name)
        (folder / "conversation").write_text(f"default/{sandbox.ledger()[-1]['lane']}")


def claude_code(sandbox, folder):
    """A turn that made a shell call, and has since missed the daemon for one model call."""
    with ModelServer() as model, contextlib.closing(ClaudeCode(sandbox, model)) as host:
        (host.root / "settings.json").unlink()
        host.skill("boss")
        host.skill("sketch", "tier: creative")
        host.attach("--tiers")
        sandbox.serve(discover=True)

        def stop_the_daemon(_):
            sandbox.stop()
            return shell("true")

        def keep_the_session(_):
            (session,) = host.root.glob("skilld/sessions/*.json")
            keep(sandbox, session, folder / "session.v2.json")
            return say("Done.")

        copier = host.workdir / "copier"
        copier.write_text(f"cp {sandbox.state}/shell-calls/* {folder}/shell-call.json")
        model.script = steps(load("boss"), shell("sh copier"), stop_the_daemon, keep_the_session)
        host.ask("Go.", "--allowedTools", "Bash,Skill", "--permission-mode", "default")
        keep(sandbox, host.root / "settings.json", folder / "settings.json")
        keep(sandbox, host.root / "skilld/receipt.json", folder / "receipt.json")


def keep(sandbox, source, target):
    """With made-up paths for those of the machine that made it."""
    target.parent.mkdir(exist_ok=True)
    text = re.sub(
        rf"{re.escape(sys.base_prefix)}/bin/python[\d.]*", "/bin/python3", source.read_text()
    )
    text = text.replace(str(sandbox.folder), "/sample")
    target.write_text(text.replace(str(sandbox.folder).replace("/", "-"), "-sample"))
