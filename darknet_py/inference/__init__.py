"""From images to boxes: preparing, suppressing, drawing and writing out."""
