"""Jobs that are built on a model."""
