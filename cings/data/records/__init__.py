"""Files and Hub datasets as rows that know where they came from. Internal."""
