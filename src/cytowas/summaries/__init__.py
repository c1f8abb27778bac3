"""Summary statistics, and the analyses that need only them."""
