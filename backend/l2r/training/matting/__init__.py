"""Training of the matting network on composites of cutouts and background photos."""
