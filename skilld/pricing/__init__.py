"""What a model call costs: the shapes in which providers report usage, and its prices."""
