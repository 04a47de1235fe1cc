"""Cameras, lights, adjustments and results: the values that engines take and return."""
