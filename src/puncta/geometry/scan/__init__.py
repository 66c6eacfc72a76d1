"""The coders of a spinning sensor's sweep: see docs/lidar.md."""
