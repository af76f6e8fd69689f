"""Harnez has no adapter. skilld only finds and audits its skills."""
