"""What the command line reads from a person."""
