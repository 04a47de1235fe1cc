"""Train the mesh engine's delighter on that engine's reconstructions of the stage's subjects."""
