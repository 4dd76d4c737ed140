"""`detect_objects`."""
