"""Data sets, losses and training loops for the data of the synthetic light stage."""
