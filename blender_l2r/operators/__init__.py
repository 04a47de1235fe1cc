"""Operators, each of which checks the context, calls one function and reports."""
