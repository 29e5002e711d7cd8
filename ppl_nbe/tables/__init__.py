"""From files and DataFrames to the arrays that learners read."""
