"""Euclidean search in dense rows."""
