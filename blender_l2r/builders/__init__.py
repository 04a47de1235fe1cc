"""Creation of planes, materials, cameras and compositor nodes."""
