"""Delighting, and the surface's albedo and material."""
