import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import cohen_kappa_score

from seealike.stats.bootstrap import Bootstrap, percentile
from seealike.stats.consistency import agreement, over_observers
from seealike.stats.ranks import paired_difference


def test_each_draw_is_cohens_kappa_of_that_resample():
    correct, items = (
        np.random.default_rng(0).random((40, 2)) < [0.6, 0.8],
        [f"{i:02}" for i in range(40)],
    )
    bootstrap = Bootstrap(items, 20)
    ours = agreement(bootstrap, items, correct, (np.array([0]), np.array([1])))
    for draw, counts in enumerate(bootstrap.counts):
        a, b = np.repeat(correct, counts, axis=0).T
        assert ours["error_consistency"][draw, 0] == pytest.approx(cohen_kappa_score(a, b))
        assert ours["max_error_consistency"][draw, 0] == pytest.approx(
            cohen_kappa_score(np.sort(a), np.sort(b))
        )


def simulate(rng, images, people, spread):
    """Two equal models and simulated people, who all feel each image's difficulty to a degree."""
    loading = np.r_[0.6, 0.6, rng.uniform(0.7 - spread, 0.7 + spread, people)]
    noise = np.sqrt(1 - loading**2) * rng.standard_normal((images, 2 + people))
    return ndtr(rng.standard_normal((images, 1)) * loading + noise) < 0.75


def coverage(images, people, spread, studies=2000):
    """How often the model's and the humans' intervals hold the truth, and equal models differ."""
    rng, items = np.random.default_rng(0), [str(i) for i in range(images)]
    bootstrap = Bootstrap(items, 500)
    drawn = bootstrap.of(map(str, range(people)))
    humans, (left, right) = np.arange(2, 2 + people), np.triu_indices(people, 1)
    alone = np.eye(people, dtype=bool)
    designs = [((np.full(people, model), humans), alone) for model in (0, 1)]
    designs.append(((humans[left], humans[right]), alone[:, left] | alone[:, right]))
    found = []
    for _ in range(studies):
        correct = simulate(rng, images, people, spread)
        kappas = [
            (agreement(bootstrap, items, correct, p)["error_consistency"], w) for p, w in designs
        ]
        found.append([percentile(over_observers(k, w, drawn), images, (-1, 1)) for k, w in kappas])
    truths = np.mean([[e.value for e in study] for study in found], axis=0)  # to within 0.002
    covered = np.mean(
        [[e.low <= t <= e.high for e, t in zip(s, truths, strict=True)] for s in found], 0
    )
    return (
        covered[:2].mean(),
        covered[2],
        np.mean([paired_difference(a, b)[-1] < 0.05 for a, b, _ in found]),
    )


@pytest.mark.parametrize(
    ("images", "people", "spread"), [(160, 10, 0.2), (640, 10, 0), (1280, 10, 0.2)]
)
def test_intervals_over_images_and_people_cover_the_truth(images, people, spread):
    model, humans, false_alarms = coverage(images, people, spread)
    print(
        f"coverage {model:.3f}, of the human row {humans:.3f}, equal models differ "
        f"{false_alarms:.3f}"
    )
    assert 0.93 <= model <= 0.97
    assert 0.93 <= humans <= 0.97
    assert false_alarms <= 0.06
