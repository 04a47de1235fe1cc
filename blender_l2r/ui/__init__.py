"""Panels, widgets and icons."""
