"""Files -> Markdown with places -> passages, and the index of those. It knows no model."""
