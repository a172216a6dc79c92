"""Finding requirements, preferences and facts in what a user says."""
