"""What a report says and draws, whichever view shows it."""
