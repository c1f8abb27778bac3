"""What the published factor methods share: the variation to learn from, the number of factors, and their report."""
