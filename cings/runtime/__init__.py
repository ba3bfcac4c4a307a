"""What any long job needs: devices, precision, shards, downloads and atomic storage. Internal."""
