"""The command lines of Darknet itself, and its log format."""
