"""Depsgraph, render and file handlers, and the live preview."""
