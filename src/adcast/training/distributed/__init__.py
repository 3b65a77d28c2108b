"""Training on a Ray cluster, whose workers read, keep, encode and learn the rows. The driver sees only samples."""
