"""What the program leaves to Python when it prepares a corpus: files of rows, and the Hub."""
