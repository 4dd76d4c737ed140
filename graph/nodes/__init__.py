"""The four nodes. Each returns why it ended, and `wiring.py` says where that leads."""
