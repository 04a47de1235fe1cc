"""The speed, memory and parity measurements of `l2r bench`."""
