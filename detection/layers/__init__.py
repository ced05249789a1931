"""The building blocks of the networks, one idea a file."""
