"""Models of tables with named columns, as the commands fit and save them."""
