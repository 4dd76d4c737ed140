"""What a notebook or a browser shows: a run's timeline, an approval's card, and the graph."""

from handrail.views.picture import Picture, draw

__all__ = ["Picture", "draw"]
