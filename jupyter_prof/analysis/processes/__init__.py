"""What the workers or ranks of one recording did."""
