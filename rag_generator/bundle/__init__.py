"""What a build writes and a server opens: the manifest, contract, tokenizer and golden results."""
