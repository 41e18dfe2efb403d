"""OpenAI's routes, as a layer over `AsyncClient`."""
