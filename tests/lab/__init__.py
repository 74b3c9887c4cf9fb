"""Kernel tests. They run as root in the VM of tools/run-vm, and nowhere else."""
