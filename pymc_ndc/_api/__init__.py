"""The public calls: each checks its arguments, and joins the adapter to the method."""
