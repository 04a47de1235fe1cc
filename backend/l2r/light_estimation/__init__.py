"""Estimation of an environment map from a reference portrait."""
