"""What the command line writes: to a terminal, a pipe or a file."""
