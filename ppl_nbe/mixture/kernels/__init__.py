"""The compiled inner loops that learning and inference share. They see arrays only."""
