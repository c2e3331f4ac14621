"""The page's JavaScript modules, which start at `main.js`. As a package, they get installed."""
