"""The question page, for people who use no terminal."""
