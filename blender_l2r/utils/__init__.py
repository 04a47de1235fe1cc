"""Errors, step generators, registration and runtime state."""
