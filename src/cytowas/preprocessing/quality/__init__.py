"""What an array's own readings say about it, and which samples need a decision."""
