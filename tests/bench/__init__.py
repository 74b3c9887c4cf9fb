"""The overhead benchmark. tools/bench runs it in a VM whose clock counts instructions."""
