"""Holds the table of drop kinds to the names that the lab's kernels really have. It needs no VM."""
