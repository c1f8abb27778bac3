"""Read counts from bisulfite and nanopore sequencing."""
