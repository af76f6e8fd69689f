"""What every host's `setup` is built from. None of it runs inside a host."""
