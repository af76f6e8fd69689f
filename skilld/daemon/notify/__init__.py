"""Tells people what happened: in the log, by the operator's command, and through Apprise."""
