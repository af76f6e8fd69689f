"""The configuration for a command that only looks, which a typo in the file must not stop."""

import argparse

from skilld.cli.shared.output import warn
from skilld.config import Config
from skilld.config.last_good import ConfigFile
from skilld.errors import UsageError


def config_to_look_with(args: argparse.Namespace) -> Config:
    file = ConfigFile(args.config, args.state)
    try:
        return file.load()
    except UsageError as error:
        config = file.last_good()
        instead = "the defaults" if config is None else "the last good configuration"
        warn([*str(error).splitlines(), f"going on with {instead}."])
        return config or Config()
