"""Errors, devices and shared types."""
