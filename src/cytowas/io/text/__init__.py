"""Delimited text and workbooks, as people and their programs save them."""
