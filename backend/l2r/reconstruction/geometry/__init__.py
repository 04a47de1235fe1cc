"""The surface's depth, meshes and symmetry."""
