"""Caps and provider limits shared between machines. Imported only if `[fleet]` is configured.

Each meter of a shared limit is a *pool*, in which each machine has one *part*: what it has spent,
and its *claim*, which is all that it has used or may use without asking. Three rules do the rest.

1. A claim grows only in Redis, in one script, and only into room that no other claim has.
2. A machine stops using an allowance before it tells Redis so. A lost request or reply therefore
   leaves a claim too large for a moment, and never too small.
3. A machine reports totals, never differences. Reporting twice changes nothing, so after any
   crash or outage it just reports again.

`agenda` says which shares to look at, `demands` reads what they want off the board, `replica` is
this machine's copy of the pools, `remote` talks to Redis, and `member` repeats the exchange between
them. See `docs/deploy.md`.
"""
