"""Data augmentation that makes stage renders vary as photographs do, in appearance, shape, lighting and camera.

The order of random draws determines the training example of a seed.
"""
