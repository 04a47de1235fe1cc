"""Reading of the camera, world, lights and portraits into plain records."""
