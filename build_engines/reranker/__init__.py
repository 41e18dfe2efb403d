"""A BERT cross-encoder's checkpoint -> the `reranker` folder of a bundle."""
