"""Turn torch modules into a verified policy file."""
