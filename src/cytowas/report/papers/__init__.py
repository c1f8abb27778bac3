"""The pages and plots of the two papers' experiments."""
