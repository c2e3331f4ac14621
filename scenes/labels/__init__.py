"""Label files, how they are paired with their scans, and the check that they fit them."""
