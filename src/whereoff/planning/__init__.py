"""What a design can detect: simulated studies, each diagnosed as a real one would be."""
