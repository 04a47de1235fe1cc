"""Tracking of one person through footage."""
