"""SpliMe as a model: a static scorer over predicates that stand for stretches of time."""
