"""Synthesis of the side of the head, which a frontal photo does not show."""
