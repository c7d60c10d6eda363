"""The statistics: from a `NestedModel` and its draws to an `Outcome`. Nothing here knows PyMC."""
