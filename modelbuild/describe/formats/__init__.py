"""Reading each kind of model file into a `Description`: one file for each."""
