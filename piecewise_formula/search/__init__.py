"""The search for knots. It works on arrays and knows nothing of formulas."""
