"""Reads the frames of video files, cameras and streams, and writes or shows the drawn frames."""
