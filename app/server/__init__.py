"""Handrail on Aegra: tokens, the reviewers' inbox, the checks at start, and what starts the parts."""
