"""`verify_engine`: run small scalar programs on a student's engine and on ours, and compare."""
