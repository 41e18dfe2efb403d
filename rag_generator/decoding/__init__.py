"""Prompt -> candidates: search, jobs, the scheduler, and the decision to retry."""
