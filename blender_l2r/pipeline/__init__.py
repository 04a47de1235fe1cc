"""Relighting and baking, from request to result, and the bake cache."""
