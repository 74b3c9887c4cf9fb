"""Scenarios against a real one-node Kubernetes cluster, which runs inside the VM."""
