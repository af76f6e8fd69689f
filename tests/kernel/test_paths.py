import random

from skilld.kernel.paths import LONG_PATH_CHARS, PathIndex, overlap


def test_the_index_finds_exactly_the_overlapping_paths_however_long():
    chance, long = random.Random(0), "a" * (LONG_PATH_CHARS // 2)
    names = ("a", "a-", long, f"{long}-", f"{long}b")
    paths = ["/" + "/".join(chance.choices(names, k=chance.randint(0, 5))) for _ in range(300)]
    index = PathIndex(list)
    for path in paths[:100]:
        index.open(path)
    for path in paths:
        found = sorted(held for held, _ in index.overlapping(path))
        assert found == sorted(held for held in index.values if overlap(held, path))
