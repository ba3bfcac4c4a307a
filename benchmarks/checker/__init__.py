"""The checker against labels, and the rows on which the shipped one was last trained."""
