"""Helpers for images, node trees, animation data and object references."""
