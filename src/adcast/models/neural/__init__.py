"""Networks over field embeddings, and their one trainer."""
