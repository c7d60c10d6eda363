"""The search for modes that a posterior's draws have missed."""
