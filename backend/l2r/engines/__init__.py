"""The relighting engines, and the registry that selects one."""
