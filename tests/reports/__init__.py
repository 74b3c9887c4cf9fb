"""What becomes of recordings, checked with the programs that read the results. It needs no VM."""
