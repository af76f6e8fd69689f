"""Hermes Agent. `setup` installs `adapter`, which runs inside Hermes."""
