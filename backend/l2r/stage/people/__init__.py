"""Procedural people: Anny bodies with random skin, hair and clothes.

Lengths are metres. Unless a docstring says otherwise, coordinates are in head space: the origin is the centre of the
head, X points to the person's left, Y backwards and Z up. The order of random draws determines the person of a seed.
"""
