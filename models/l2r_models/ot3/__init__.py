"""Song, Cham, Cai and Zheng, "Half-body Portrait Relighting with Overcomplete Lighting Representation" (2021).

Implemented from a description of the paper. Images are [batch, 3, size, size] in -1..1, and masks are
[batch, 1, size, size] in 0..1. The encoders reduce a light to a *latent* of 8 values; the decoder expands that to the
*codes* that modulate the renderer.
"""
