"""CERL (As, Sukhija and Krause, 2024): safe while it learns, by a pessimistic world model."""
