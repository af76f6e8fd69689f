"""Turns: what an agent does from one prompt to its answer, as a stack of runs.

A *turn* has one *frame* of its own, whose run has no skill, and one more for each skill that it
has loaded. Each frame's run follows the one below it, and the top one is *active*: it pays for
the turn's calls. A subagent is a turn with a parent.

An adapter keeps no state machine. Each request carries a *statement* of the turn, and the
*reports* of what it did that the daemon has yet to acknowledge. Three rules make that enough:

1. Whatever a turn lacks is admitted at its next request: the turn itself, its parent, or the run
   of any frame. So a start, a restart and a lost lease are all one case.
2. Only a turn that the kernel does not know is built from its statement. Otherwise the kernel's
   own frames stand, so a stale statement revives nothing.
3. Requests and reports have keys, which count once in their turn, whichever run is active.

A turn whose own run has ended is *closed*, and remembered for a while. If its adapter is still at
work it opens again, and each frame goes on with what is left of its budget.
"""
