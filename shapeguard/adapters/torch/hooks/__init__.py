"""Catches in Python what torch's dispatcher never sees, or sees only with its sizes fixed."""
