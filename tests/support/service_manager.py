"""A stand-in for systemctl and launchctl, which starts the real daemon from the service's file."""

import contextlib
import os
import signal

STAND_IN = """#!/bin/sh
echo "$*" >> "$HOME/orders"
start() { env -i HOME="$HOME" sh -c "exec $1" > /dev/null 2>&1 & echo $! > "$HOME/pid"; }
stop() {
    kill "$(cat "$HOME/pid")"
    while ps -o stat= -p "$(cat "$HOME/pid")" | grep -qv Z; do sleep 0.02; done
    rm "$HOME/pid"
}
case "$*" in
    *is-active* | "print gui/"*/skilld) test -e "$HOME/pid" && echo "state = running" ;;
    *restart*)
        test -e "$HOME/pid" && stop
        start "$(sed -n 's/^ExecStart=//p' "$HOME/.config/systemd/user/skilld.service")" ;;
    bootstrap*)
        start "$(sed -n '/<array>/,/<\\/array>/s/.*<string>\\(.*\\)<.*/\\1/p' "$3" | xargs)" ;;
    *disable* | bootout*) stop ;;
esac
"""


@contextlib.contextmanager
def standing_in(sandbox):
    """Within it, the sandbox's PATH leads to the stand-in. Its daemon is ended afterwards."""
    programs = sandbox.folder / "bin"
    programs.mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (programs / name).write_text(STAND_IN)
        (programs / name).chmod(0o755)
    sandbox.env["PATH"] = f"{programs}:{sandbox.env['PATH']}"
    try:
        yield sandbox
    finally:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((sandbox.home / "pid").read_text()), signal.SIGKILL)
