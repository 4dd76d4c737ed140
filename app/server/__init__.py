"""Handrail on the Aegra server: authentication, the routes for approvals, and the launcher."""
