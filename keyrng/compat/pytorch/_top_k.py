"""The indices that `torch.topk` gives on the CPU, in its order among equal scores too.

That order is whatever libstdc++'s heap selection, introselect and introsort (Musser, 1997) leave.
Rows without ties need none of this, and are sorted by NumPy. The others retrace those algorithms'
swaps, but only in stretches that hold a tie.
"""

import numpy as np

_SHORTEST_PARTITIONED_IN_SORT, _SHORTEST_PARTITIONED_IN_SELECT = 17, 4
_INDEX_BITS = 32

# An item is an int64: its rank among the row's scores, 0 for the best, and below that its index.


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """For each row of floats, none negative, the indices of the `k` largest. NaN is the largest."""
    # The bits of such floats are in the order of their values. All NaNs here have the same bits.
    costs = -np.abs(scores).view(f"i{scores.itemsize}").astype(f"i{max(scores.itemsize, 4)}")
    if k == 1:
        return costs.argmin(axis=1, keepdims=True)
    if k + 1 < costs.shape[1]:
        best = np.argpartition(costs, k, axis=1)[:, : k + 1]
        order = np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(axis=1), 1)
    else:
        order = costs.argsort(axis=1)
    ordered = np.take_along_axis(costs, order, axis=1)
    for row in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        order[row, :k] = _retrace(costs[row], k)
    return order[:, :k]


def _retrace(costs: np.ndarray, k: int) -> np.ndarray:
    _, ranks, counts = np.unique(costs, return_inverse=True, return_counts=True)
    items = ranks.astype(np.int64) << _INDEX_BITS | np.arange(costs.size)
    if k * 64 <= costs.size:
        _sort_heap(_select_by_heap(items, k))
    else:
        _select(items, k - 1)
        _sort(items[: k - 1], is_tied=counts > 1)
    return items[:k] & (2**_INDEX_BITS - 1)


def _select(items: np.ndarray, place: int) -> None:
    """`std::nth_element`."""
    depth = 2 * (items.size.bit_length() - 1)
    while items.size >= _SHORTEST_PARTITIONED_IN_SELECT:
        if depth == 0:
            _select_by_heap(items, place + 1)
            items[[0, place]] = items[[place, 0]]
            return
        cut, depth = _partition(items), depth - 1
        items, place = (items[cut:], place - cut) if cut <= place else (items[:cut], place)
    _sort_stably(items)


def _sort(items: np.ndarray, is_tied: np.ndarray) -> None:
    """`std::sort`, whose last step, an insertion sort, keeps equal items in their order."""
    stretches = [(items, 2 * (items.size.bit_length() - 1))]
    while stretches:
        stretch, depth = stretches.pop()
        if stretch.size < _SHORTEST_PARTITIONED_IN_SORT:
            continue
        if not is_tied[stretch >> _INDEX_BITS].any():
            continue
        if depth == 0:
            _sort_heap(_select_by_heap(stretch, stretch.size))
        else:
            cut = _partition(stretch)
            stretches += [(stretch[:cut], depth - 1), (stretch[cut:], depth - 1)]
    _sort_stably(items)


def _sort_stably(items: np.ndarray) -> None:
    items[:] = items[np.argsort(items >> _INDEX_BITS, kind="stable")]


def _partition(items: np.ndarray) -> int:
    """Hoare's partition around a median of three, which goes to the front. Returns the cut."""
    first, middle, last = 1, items.size // 2, items.size - 1
    a, b, c = (int(items[place]) >> _INDEX_BITS for place in (first, middle, last))
    if a < b:
        median = middle if b < c else last if a < c else first
    else:
        median = first if a < c else last if b < c else middle
    items[0], items[median] = items[median], items[0]
    ranks = items >> _INDEX_BITS
    # The places at which the scans from the left and from the right stop are swapped in pairs.
    left, right = (ranks >= ranks[0]).nonzero()[0][1:], (ranks <= ranks[0]).nonzero()[0][::-1]
    swaps = np.count_nonzero(left[: right.size] < right[: left.size])
    items[left[:swaps]], items[right[:swaps]] = items[right[:swaps]], items[left[:swaps]]
    next_stop = left[swaps] if swaps < left.size else items.size
    return int(min(next_stop, right[swaps - 1]) if swaps else next_stop)


def _select_by_heap(items: np.ndarray, count: int) -> memoryview:
    """Gather the `count` best items at the front, as a heap with the worst on top."""
    heap, start = items[:count].data, count
    for parent in reversed(range(count // 2)):
        _sift(heap, count, parent, heap[parent])
    while start < items.size:
        # Most items are no better than the heap's top, and NumPy can pass over those.
        rest = items[start : 2 * start]
        for place in np.flatnonzero(rest >> _INDEX_BITS < heap[0] >> _INDEX_BITS).tolist():
            if (item := int(rest[place])) >> _INDEX_BITS < heap[0] >> _INDEX_BITS:
                rest[place] = heap[0]
                _sift(heap, count, 0, item)
        start *= 2
    return heap


def _sort_heap(heap: memoryview) -> None:
    for end in reversed(range(1, len(heap))):
        item, heap[end] = heap[end], heap[0]
        _sift(heap, end, 0, item)


def _sift(heap: memoryview, size: int, top: int, item: int) -> None:
    """Replace `heap[top]`: the hole sinks to a leaf, and the item rises from there (Floyd)."""
    hole = top
    while (child := 2 * hole + 2) <= size:
        if child == size or heap[child] >> _INDEX_BITS < heap[child - 1] >> _INDEX_BITS:
            child -= 1
        heap[hole], hole = heap[child], child
    while hole > top and heap[parent := (hole - 1) // 2] >> _INDEX_BITS < item >> _INDEX_BITS:
        heap[hole], hole = heap[parent], parent
    heap[hole] = item
