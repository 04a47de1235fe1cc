"""The add-on's backend process."""
