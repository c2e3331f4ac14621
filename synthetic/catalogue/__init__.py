"""Objects. Each function draws a construction and its proportions, and returns an `Item`."""
