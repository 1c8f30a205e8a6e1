"""The dynamics, hazard and brake models, each with its learner. They know no algorithm."""
