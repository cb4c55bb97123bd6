"""SIFT (Lowe, 2004) with RootSIFT descriptors (Arandjelović and Zisserman, 2012), in numba vector code."""
