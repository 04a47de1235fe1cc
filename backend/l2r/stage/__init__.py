"""The synthetic light stage: render people one light at a time (OLAT), and relight them from those images."""
