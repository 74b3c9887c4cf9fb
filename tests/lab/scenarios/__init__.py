"""Each module registers its scenarios as it is imported."""
