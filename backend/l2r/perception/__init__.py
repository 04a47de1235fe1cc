"""Detection, matting, tracking and head fitting, on the CPU."""
