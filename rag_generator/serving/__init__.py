"""The parts of the service that lie around the model: settings, limits, intake and its description."""
