"""Rasterisation, shadows, light transport and the BRDF, behind `SurfaceRenderer`."""
