"""The verbs that evaluate methods: comparisons, power, and the experiments of the two papers."""
