"""The pages and plots that compare corrections and plan sample sizes."""
