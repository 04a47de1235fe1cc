"""Reconstruction of a textured surface from an image and its matte."""
