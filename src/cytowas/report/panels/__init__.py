"""The pages and plots of cell fractions and marker panels."""
