"""Video files, cameras and streams: their frames in, and drawn frames out."""
