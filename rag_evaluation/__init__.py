"""Question files, scoring, thresholds and paired comparison. All of it is internal."""
