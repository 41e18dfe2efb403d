"""The statistics that INT8 needs, and the cache that keeps them."""
