"""The sandboxed process. It imports only the standard library, so that it starts fast and holds nothing secret."""
