"""`AutoClustering`, which chooses the method and the number of clusters by evidence."""
