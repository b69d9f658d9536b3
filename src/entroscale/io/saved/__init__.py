"""Fitted objects, graphs and coded signals as `.npz` files."""
