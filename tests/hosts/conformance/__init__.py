"""One suite that every real host passes, as far as its declaration says and no further.

A host joins with one file here, `test_NAME.py`, named like its folder in `skilld/hosts/`:

    class Example(Driver): ...

    class TestExample(Conformance):
        driver = Example

A driver has to supply these:

    name                      The host's name in the registry.
    __init__(sandbox, model)  Installs the host, and configures it in `sandbox.home` to use
                              `model.url`, ask for no approval, make no calls of its own and leave
                              loops alone. It starts nothing, and sets the next three.
    env                       The host's whole environment, with a long `SKILLD_PATIENCE_MS`.
    workdir, skills           The folders where its shell runs, and where it finds skills.
    command(prompt)           The words of a process that does one turn of a new conversation.
                              The suite starts it, wraps it and kills it.
    shell(command)            How its model calls the shell,
    load(skill)               loads a skill,
    delegate(prompt)          and has a subagent do something. Each gives a `Reply`, a function
                              from a `Call` to one, or a list of these if it takes several steps.

`Driver` has defaults for the rest. A host with a gateway overrides `start` and `close`: one driver
serves all the tests of its class, which stay in one process, and only five turns need `command`.
Skills are written and the host is attached before the first `start`. Each test has a new daemon
on the same socket. Tests that are peculiar to a host may join its class, to share its gateway.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.bench", f"{__name__}.suite")
