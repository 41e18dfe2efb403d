"""What a build measures of its finished engines: the confidence's weights, and golden results."""
