"""Grown trees are exact, and the same on every path."""
