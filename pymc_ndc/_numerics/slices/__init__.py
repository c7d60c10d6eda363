"""Many posteriors at once, as slices of one density: each holds some coordinates fixed."""
