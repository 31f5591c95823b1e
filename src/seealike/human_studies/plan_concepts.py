"""The trials and lists of a concept-selection study."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from seealike.benchmarks.concepts import pictures_of, question_key
from seealike.core.errors import SeealikeError
from seealike.core.keys import digest, rng_for
from seealike.core.labels import display
from seealike.core.study import Option, Stimulus, Study
from seealike.core.tasks import Selection
from seealike.human_studies.shapes import SHAPES, shape_picture
from seealike.human_studies.sources import choose_conditions, choose_results, scored_results
from seealike.store.stimuli import Stimuli
from seealike.store.store import Store

PRESENT_FROM = 0.25  # of the prototypes' mean score: below that, a probe's outline means nothing


@dataclass
class _Deck:
    """One explainer's candidates: the concepts of most weight, with prototypes and probes."""

    rows: pd.DataFrame
    rules: Selection
    store: Store
    out: Stimuli
    _options: dict[int, Option] = field(default_factory=dict)

    def __post_init__(self) -> None:
        by_weight = self.rows.sort_values("weight", ascending=False, kind="stable")
        self.concepts = by_weight["concept"].unique()[: self.rules.candidates].tolist()
        stored = (self.rows["role"] == "prototype").groupby(self.rows["concept"]).sum()
        if len(stored) < self.rules.candidates or stored.min() < self.rules.prototypes:
            raise SeealikeError(
                f"These results have {len(stored)} concepts of {stored.min()} prototypes. Ask for "
                "fewer, or run again with more concepts.concepts or concepts.prototypes."
            )

    def _of(self, concept: int, role: str) -> pd.DataFrame:
        return self.rows[(self.rows["concept"] == concept) & (self.rows["role"] == role)]

    def option(self, concept: int) -> Option:
        if concept not in self._options:
            rows = self._of(concept, "prototype")[: self.rules.prototypes]
            name = f"{display(rows['target'].iloc[0])} {concept + 1}"
            keys = list(map(self.out.save_stimulus, pictures_of(rows, self.store)))
            self._options[concept] = Option(concept=name, pictures=keys)
        return self._options[concept]

    def probes(self, first: int) -> Iterator[pd.DataFrame]:
        """Held-out images that show a candidate, from the candidate at `first` on."""
        examples = set(self.rows.loc[self.rows["role"] == "prototype", "picture"])
        for concept in np.roll(self.concepts, -first):
            least = max(PRESENT_FROM * self._of(concept, "prototype")["score"].mean(), 0)
            rows = self._of(concept, "probe").drop_duplicates("item")
            rows = rows[(rows["score"] > least) & ~rows["picture"].isin(examples)]
            yield from (rows[index : index + 1] for index in range(len(rows)))

    def question(self, probe: pd.DataFrame, place: int, rng: np.random.Generator) -> Stimulus:
        (row,) = probe.itertuples()
        order = rng.permutation([c for c in self.concepts if c != row.concept]).tolist()
        order.insert(place, row.concept)
        return Stimulus(
            key=question_key(row),
            target=str(place + 1),
            item=row.item,
            group=row.target,
            probe=self.out.save_stimulus(pictures_of(probe, self.store)[0]),
            options=list(map(self.option, order)),
        )


def _shape_questions(count: int, phase: str, rules: Selection, out: Stimuli) -> list[Stimulus]:
    rng, questions = rng_for("shapes", phase, rules.seed), []
    for place in np.resize(rng.permutation(rules.candidates), count):
        names = rng.permutation(list(SHAPES))[: rules.candidates].tolist()
        probe, *keys = (
            out.save_stimulus(shape_picture(name, rng))
            for name in [names[place], *np.repeat(names, rules.prototypes)]
        )
        rows = np.reshape(keys, (rules.candidates, -1)).tolist()
        options = [Option(concept=n, pictures=row) for n, row in zip(names, rows, strict=True)]
        questions.append(Stimulus(key=probe, target=str(place + 1), probe=probe, options=options))
    return questions


def plan_concepts(rules: Selection, store: Store, models: Sequence[str], out: Stimuli) -> Study:
    """Over the lists, each condition has each class, candidate and position equally often."""
    results = choose_results(store, scored_results(store, rules.task), rules.task, "", models)
    tables, usual = {}, {}
    for result in results:
        rows, (ranked, *others) = store.tables(result)["concepts"], result.notes["reducers"]
        for kind in (ranked, *others):
            tables[f"{result.subject.name}/{kind}"] = rows[rows["condition"] == kind]
            usual[f"{result.subject.name}/{kind}"] = kind in (ranked, "pca", "kmeans")
    conditions = choose_conditions(usual, rules.conditions)
    labels = sorted(set(rows["target"]), key=lambda label: digest(rules.seed, label))
    labels, n, each = labels[: rules.classes], rules.candidates, rules.trials
    decks = {
        (name, label): _Deck(tables[name][tables[name]["target"] == label], rules, store, out)
        for name, label in product(conditions, labels)
    }

    stimuli: list[Stimulus] = []
    lists = []
    for number in range(n * math.ceil(len(labels) / each)):
        rng, start, seen = rng_for("list", rules.seed, number), len(stimuli), set()
        for shift, name in enumerate(conditions):
            places = rng.permutation((number + shift * each + np.arange(each)) % n)
            for turn, place in enumerate(places, number * each):
                lap, index = divmod(turn, len(labels))
                deck = decks[name, labels[(index + shift * each) % len(labels)]]
                fresh = (p for p in deck.probes((lap + index) % n) if p["item"].item() not in seen)
                if (probe := next(fresh, None)) is None:
                    raise SeealikeError(
                        f"{name} has too few held-out images that show its concepts for {each} "
                        "trials a condition, since nobody sees an image twice. Lower `trials`, or "
                        "run the benchmark on more classes and images."
                    )
                seen.add(probe["item"].item())
                model, _, kind = name.rpartition("/")
                about = {"condition": name, "generator": model, "stage": kind}
                stimuli.append(deck.question(probe, place, rng).model_copy(update=about))
        lists.append(list(range(start, len(stimuli))))
    return Study(
        protocol=rules,
        benchmark=results[0].benchmark,
        demo=any(result.demo for result in results),
        conditions=conditions,
        stimuli=stimuli,
        lists=lists,
        practice=_shape_questions(rules.practice, "practice", rules, out),
        screening=_shape_questions(rules.screening, "screening", rules, out),
        catch=_shape_questions(rules.catch, "catch", rules, out),
    )
