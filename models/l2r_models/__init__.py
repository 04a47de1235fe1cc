"""PyTorch models and the small weights that ship with them."""
