"""Cost centres from the ledger.

`scan` reads files into a `tally`, `summary` turns that into a report, and `table`, `sheet` and
`page` show it.
"""
