"""The Python side of the playground. The page calls the functions of these modules."""
