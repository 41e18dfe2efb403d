"""The folder that Triton serves, and changing it whole or not at all."""
