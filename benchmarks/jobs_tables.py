"""Made-up tables for the jobs, and the gaps, outliers and copies that are planted in tables."""

import numpy as np
import polars as pl


def mixed(rows):
    """Twelve numbers and three categories, which depend on six hidden ones."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(rows, 6))
    values = np.tanh(causes @ rng.normal(size=(6, 15)) / 3) + rng.normal(0, 0.1, (rows, 15))
    levels = pl.Series(["lowest", "low", "middle", "high", "highest"])
    return pl.DataFrame(
        {f"x{j}": values[:, j] for j in range(12)}
        | {f"c{j}": levels[np.digitize(values[:, j], [-0.6, -0.2, 0.2, 0.6])] for j in range(12, 15)}
    )


def hidden(rows, share=0.1):
    rng = np.random.default_rng(1)
    return pl.DataFrame(cells.set(pl.Series(rng.random(len(rows)) < share), None) for cells in rows)


def with_outliers(rows, share=0.02):
    """The table, and which rows were spoilt. A third each: one number moved by 3 to 6 deviations; three cells
    taken from other rows; every cell taken from a different row."""
    rng, columns = np.random.default_rng(2), rows.clone().to_dict()
    numbers = [name for name, cells in columns.items() if cells.dtype.is_numeric()]
    spoilt = rng.choice(len(rows), int(share * len(rows)), replace=False)
    for turn, row in enumerate(spoilt.tolist()):
        if turn % 3 == 0:
            cells = rows[rng.choice(numbers)]
            columns[cells.name][row] = (cells[row] or 0) + rng.choice([-1, 1]) * rng.uniform(3, 6) * cells.std()
        else:
            for name in rng.choice(rows.columns, 3, replace=False) if turn % 3 == 1 else rows.columns:
                columns[name][row] = rows[name][int(rng.integers(len(rows)))]
    return pl.DataFrame(columns), np.isin(np.arange(len(rows)), spoilt)


def _words(rng, count, rows):
    """`rows` draws from `count` made-up words, the first much commoner than the last, as with real names."""
    syllables = [first + vowel + last for first in "bcdfghjklmnprstvw" for vowel in "aeiou" for last in ["", *"lnrs"]]
    words = ["".join(rng.choice(syllables, rng.integers(2, 4))).title() for _ in range(count)]
    odds = 1 / (np.arange(count) + 10)
    return pl.Series(words)[rng.choice(count, rows, p=odds / odds.sum())]


def _typo(rng, text):
    at, slip = int(rng.integers(len(text) - 1)), rng.integers(4)
    letter = rng.choice(list("0123456789" if text[at].isdigit() else "abcdefghijklmnopqrstuvwxyz"))
    middle = [letter + text[at + 1], text[at + 1], letter + text[at : at + 2], text[at + 1] + text[at]][slip]
    return text[:at] + middle + text[at + 2 :]


def contacts(rows, copies, *, gaps=0.03, seed=0):
    """Contacts, and the pairs of rows that are one person. A copy has typos in two cells, another case in one, and
    one cell emptied. A share `gaps` of all e-mail addresses and phone numbers is empty too."""
    rng, people = np.random.default_rng(seed), rows - copies

    def number(low, high):
        return pl.Series(rng.integers(low, high, people)).cast(pl.String)

    def one_of(*words):
        return pl.Series(words)[rng.integers(len(words), size=people)]

    first, last = _words(rng, 500, people), _words(rng, 3000, people)
    domain = one_of("example.com", "example.org", "mail.example", "post.example")
    table = pl.DataFrame(
        {
            "name": first + " " + last,
            "email": (first + "." + last + number(1, 100) + "@" + domain).str.to_lowercase(),
            "phone": "555-" + number(100, 1000) + "-" + number(1000, 10_000),
            "street": number(1, 300) + " " + _words(rng, 800, people) + one_of(" Street", " Road", " Lane"),
            "town": _words(rng, 200, people),
            "born": np.datetime64("1940-01-01") + rng.integers(0, 65 * 365, people),
        }
    )
    table = table.with_columns(hidden(table["email", "phone"], gaps))
    originals, texts = rng.choice(people, copies, replace=False), table.columns[:-1]
    twins = table[originals].to_dicts()
    for twin in twins:
        for name in rng.choice(texts, 2, replace=False):
            twin[name] = twin[name] and _typo(rng, twin[name])
        name = rng.choice(["name", "street", "town"])
        twin[name] = twin[name].upper() if rng.random() < 0.5 else twin[name].lower()
        twin[rng.choice(table.columns[1:])] = None
    order = rng.permutation(rows)
    places = np.argsort(order)
    planted = {tuple(sorted(pair)) for pair in zip(places[originals].tolist(), places[people:].tolist(), strict=True)}
    return pl.concat([table, pl.DataFrame(twins, table.schema)])[order].with_row_index("id", 1), planted
