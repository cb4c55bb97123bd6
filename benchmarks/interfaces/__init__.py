"""Each feature through each interface, beside a baseline."""
