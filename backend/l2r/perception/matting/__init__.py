"""Person segmentation and alpha matting."""
