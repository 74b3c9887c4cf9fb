"""Usage: python3 -m tests.fuzz FOLDER, which writes the sample recordings' blocks there as seeds."""
