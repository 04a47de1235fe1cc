"""Colour conversions, filters and solvers on arrays and tensors."""
