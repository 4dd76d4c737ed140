"""What the three calendar tools share: times as models write them, events, and the file or server that holds them."""
