"""Semi-global matching of a rectified pair.

The image is cut into bands of rows, and each band is transposed: the kernels index `[x, y]`, and a vector holds many
rows of one column. Every step is then the same for all lanes, and the number of disparities is only a loop's length,
so one compilation serves every range and image size.
"""
