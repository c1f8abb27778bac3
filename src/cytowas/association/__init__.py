"""The association study, and the corrections for cell composition."""
