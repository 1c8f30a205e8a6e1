"""The one safety layer: align, perceive, verify, search and stop plan."""
