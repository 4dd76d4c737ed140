"""Which tools a request offers, where an agent has more than one request should hold."""
