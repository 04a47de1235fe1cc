"""Promptable image segmentation with SAM 2.1 (Ravi et al. 2024), for Meta's Apache-2.0 Hiera-tiny checkpoint.

The networks accept any input size that is a multiple of 32, where the checkpoint was trained on 1024 x 1024.
"""
