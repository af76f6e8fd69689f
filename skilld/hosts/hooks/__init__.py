"""What the adapter of any host with command hooks needs.

Such a host starts a process for each event. A *session* is what the hooks of one conversation know
between them, and has a *lane* for the main thread and for each subagent. The *watcher* is a process
that sees to what happens between hooks. A host subclasses `Adapter` and `Lane`.

A hook's start-up is most of its cost. So a turn's first hook loads the adapter and starts the
watcher, and each later one is a *relay* that only hands its event to that process.
"""
