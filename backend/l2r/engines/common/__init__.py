"""The `Portrait` interface and the base classes of the engines."""
