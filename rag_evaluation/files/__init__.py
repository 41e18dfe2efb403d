"""The one reader of the files that people bring: text, and questions in any ordinary format."""
