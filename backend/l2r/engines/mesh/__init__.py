"""The built-in engine: a fitted head and body, with the photo as their texture."""
