def tree_fold(merge, values):
    """The specified tree, written serially. None stands for a failed task or a missing rank."""
    if len(values) <= 1:
        return values[0] if values else None
    half = 1 << (len(values) - 1).bit_length() - 1
    left, right = tree_fold(merge, values[:half]), tree_fold(merge, values[half:])
    return right if left is None else left if right is None else merge(left, right)
