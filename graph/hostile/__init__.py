"""The rule on hostile text: which messages are untrusted, and whether a value came from the user."""
