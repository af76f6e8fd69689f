"""The shared folders of the Agent Skills specification, which stand for any other client."""
