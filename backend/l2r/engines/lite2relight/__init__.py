"""The lite2relight engine: the paper's networks inside their face crop, and the surface renderer around it."""
