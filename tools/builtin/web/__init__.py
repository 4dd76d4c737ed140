"""What the weather, search and fetch tools share."""
