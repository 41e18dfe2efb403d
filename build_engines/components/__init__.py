"""The models of a bundle, as a build sees them. Each goes through the steps of `Component`."""
