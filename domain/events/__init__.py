"""Every event, one module per stream. `registry` maps stored topics to them."""
