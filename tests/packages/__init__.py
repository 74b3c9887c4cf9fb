"""Tests of what tools/package makes, and of installing from source."""
