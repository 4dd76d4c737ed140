"""Each module has a `Contender(desk, store)`, whose `run` and `arun` take a message and a thread and give the answer.

All reach the server by `OPENAI_BASE_URL`, guard the sensitive tool, and have saved the thread when they return.
"""
