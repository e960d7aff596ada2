"""The stages of a search. Each says whether it is its turn, and proposes."""
