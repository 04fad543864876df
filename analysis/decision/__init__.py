"""From estimates to a verdict, its doubts and outlook, and the alerts that follow."""
