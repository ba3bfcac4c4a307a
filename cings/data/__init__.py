"""From files and Hub ids to checked Examples. Internal."""
