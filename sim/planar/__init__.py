"""A fast, flat world for any robot file: rooms, doors, shelves, thin legs and people."""
