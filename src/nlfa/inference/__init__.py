"""What a frozen network says about new rows: their factors, their cells and their surprise."""
