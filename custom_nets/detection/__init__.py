"""From a network's output to nodules in a whole scan."""
