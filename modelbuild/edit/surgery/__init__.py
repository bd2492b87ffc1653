"""Graph surgery: the steps of a recipe's `surgery` list, each checked by running it."""
