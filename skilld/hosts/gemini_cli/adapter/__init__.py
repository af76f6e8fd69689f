"""The part that is copied into the extension, and that its hooks run."""
