"""The one engine behind every public call: from a model and a hypothesis to numbers."""
