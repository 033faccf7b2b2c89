"""Reading scans, their frames and their lungs."""
