"""A file of questions in, a file of answers out."""
