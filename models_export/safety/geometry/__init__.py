"""The hazard model of a robot that has a footprint and metric lidars. Nothing in it is learned."""
