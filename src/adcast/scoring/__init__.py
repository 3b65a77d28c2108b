"""What a saved model needs to open, score, rank and explain. It never imports training."""
