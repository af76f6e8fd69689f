"""The process that posts one event through Apprise, which the daemon never imports.

It reads the addresses and the event from its input, and prints what failed without naming them.
With no event, it only checks that Apprise can read the addresses.
"""

import json
import logging
import sys

# The addresses hold secrets, so they go to its input, and never into a process list.
APPRISE = (sys.executable, "-P", "-m", "skilld.daemon.notify.through_apprise")


def main() -> int:
    post = json.load(sys.stdin)
    try:
        import apprise
    except ImportError:
        print("Apprise is not installed. Install skilld with its extra `notify`")
        return 1
    logging.disable()
    faults = []
    for number, url in enumerate(post["urls"], 1):
        sender = apprise.Apprise()
        if not sender.add(url):
            faults.append(f"address {number} is not one that Apprise can read")
        elif "event" in post and not sender.notify(
            post["message"],
            f"skilld: {post['event'].replace('_', ' ')}",
            apprise.NotifyType.INFO if post["event"] == "test" else apprise.NotifyType.WARNING,
            body_format=apprise.NotifyFormat.TEXT,
        ):
            faults.append(f"address {number} did not take the message")
    print("; ".join(faults))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
