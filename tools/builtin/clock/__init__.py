"""`get_time`, and finding the time zone of a place."""
