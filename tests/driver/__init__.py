"""Drives real daemons at random through their sockets, and checks what they say and write.

The simulation proves the kernel. This finds the faults of the shell around it, so it imports
nothing from `skilld`. The seed fixes the configurations and the faults, and the dice for requests;
the order of replies is the machine's, so a finding can take a few runs to repeat.

`moves` and `turn_moves` make the requests, `configs` the configurations and `faults` the mishaps.
`machine` is one daemon and its connections, `checks` what must hold, and `drive` the loop.
"""
