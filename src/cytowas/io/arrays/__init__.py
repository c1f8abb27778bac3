"""Illumina's IDAT files and manifests."""
