"""Sample sheets and other small tables, and their join to a matrix."""
