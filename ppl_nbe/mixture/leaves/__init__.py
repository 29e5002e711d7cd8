"""The families that P(x_i | c) comes from, a file each.

A family has a class for all its variables at once, which learners use, and a `Leaf` for one
variable, which queries use. The component is the last axis of every array.
"""
