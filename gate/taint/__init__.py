"""Which messages are untrusted, and whether a value came from the user, a trusted tool or an outsider."""
