"""When a call needs a person: its risk, the permissions that waive that, and what the person is shown."""
