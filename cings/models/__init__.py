"""Loading, running, adapting and exporting language models. Internal."""
