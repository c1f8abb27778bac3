"""The pages and plots of array quality and batch correction."""
