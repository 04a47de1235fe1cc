"""The network that refines a coarse mask to an alpha matte."""
