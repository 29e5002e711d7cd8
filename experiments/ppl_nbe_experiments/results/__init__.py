"""What a comparison or a study found, as tables."""
