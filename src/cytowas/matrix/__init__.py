"""The one matrix type, CpGs × samples and read in blocks of CpGs, and what runs work over it."""
