"""One reader per outside format. A reader turns Records into Examples."""
