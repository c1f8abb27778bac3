"""The pages and plots of association studies."""
