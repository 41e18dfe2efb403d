"""A finished generation -> its citation, quotation and confidence, and whether it is withheld."""
