"""Property groups, preference access and storage locations."""
