"""Hardware-in-the-loop tests: a plant on the wall clock, and faults on the way to the runtime."""
