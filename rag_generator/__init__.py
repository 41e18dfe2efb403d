"""Bundle + request -> candidates: prompt, engines, search and batching. All of it is internal."""
