"""Driving a served policy, scoring it and drawing it."""
