"""Reports as HTML pages that run no script and fetch nothing. All of it is internal."""
