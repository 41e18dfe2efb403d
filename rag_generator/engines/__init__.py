"""The T5 forward pass, behind the one interface in `interface`."""
