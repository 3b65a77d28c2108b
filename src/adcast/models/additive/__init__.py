"""The additive model, which is made for few seeds among many unlabelled users."""
