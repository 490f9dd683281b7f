"""Whether a model suits its data: comparisons, tests and divergences."""
