"""Numbers and dates as they were recorded, and the map between them and a mixture's leaves."""
