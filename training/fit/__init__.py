"""A guard for any controller, from logs alone."""
