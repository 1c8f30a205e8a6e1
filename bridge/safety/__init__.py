"""The checks and fallbacks on the robot's side, which nothing learned can overrule."""
