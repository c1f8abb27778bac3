"""The experiments of the two papers that cytowas implements."""
