"""Communities of a graph by the Leiden method, and the choice of how many there are."""
