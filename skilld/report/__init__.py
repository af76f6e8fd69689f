"""Cost centres from the ledger.

`scan` reads files into a `tally`, `summary` turns that into a report, and `table`, `csv_rows` and
`page` show it.
"""
