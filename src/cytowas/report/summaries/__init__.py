"""The pages and plots of analyses of summary statistics."""
