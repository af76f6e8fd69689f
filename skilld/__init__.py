"""skilld governs AI agents' skills as an operating system governs processes."""

__version__ = "0.2.0"
