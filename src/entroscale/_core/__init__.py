"""What every package shares. Its modules are imported by name, since a few are slow to load."""
