"""Execution of step generators from a timer."""
