"""Load a policy file, serve it, and gate its output."""
