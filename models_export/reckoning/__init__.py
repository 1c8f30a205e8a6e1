"""A pose, a goal and a map of nearby things, from sensors that give none of these."""
