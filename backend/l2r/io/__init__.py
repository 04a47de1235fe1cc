"""Image, video, HDRI, checkpoint and model files."""
