"""What the three SQL tools share: the database, its statements, and how rows are shown."""
