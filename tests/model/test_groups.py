"""Describing a model with groups: its constants from files, and what is refused."""

import re

import numpy as np
import pandas as pd
import pytest

import bnode_stan as bnode
from bnode_stan.errors import InputError

AGES = ["child", "adult", "old"]
CONTACTS = np.array([[8.5, 5, 0.5], [1.5, 8, 1], [0.25, 3, 2.5]])
KEYS = {
    "t0": 0,
    "groups": {"age": AGES, "strain": ["a", "b"]},
    "constants": {"N[age]": [200, 500, 100], "C[age, age]": CONTACTS, "fitness[strain]": [1, 2]},
    "parameters": {"beta": "lognormal(-3, 0.5)"},
    "initial": {"S[age]": "N - 10", "I[age]": 10, "R[age]": 0},
    "flows": {"S -> I": "beta * S * (C @ (I / N))", "I -> R": "I / 5"},
    "observe": {"cases[age]": "poisson(incidence(S, I))"},
}


def model(**changes):
    return bnode.Model(**KEYS | {key: KEYS.get(key, {}) | value for key, value in changes.items()})


@pytest.mark.parametrize(
    "text",
    [
        "8.5,5,0.5\n1.5,8,1\n0.25,3,2.5\n",
        "child,adult,old\n8.5,5,0.5\n1.5,8,1\n0.25,3,2.5\n",
        '"","V1","V2","V3"\n"1",8.5,5,0.5\n"2",1.5,8,1\n"3",0.25,3,2.5\n',
        "age,old,child,adult\nAdult,1,1.5,8\nChild,0.5,8.5,5\nOld,2.5,0.25,3\n",
        "\ufeffContacts a day\r\n\r\n;child;adult;old\r\nchild;8,5;5;0,5\r\nadult;1,5;8;1\r\nold;0,25;3;2,5\r\n",
        pd.DataFrame(CONTACTS, AGES, AGES).stack().rename_axis(["from", "to"]).rename("rate")[::-1].to_csv(),
        ",met,met,met,\nage,child,adult,old,Total\nchild,8.5,5,0.5,14\nadult,1.5,8,1,10.5\nold,0.25,3,2.5,5.75\n"
        "Total,10.25,16,4,30.25\n",
    ],
    ids=["bare", "header", "R", "other order", "spreadsheet", "long", "totals"],
)
def test_a_matrix_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "contacts.csv").write_bytes(text.encode())
    toml = re.sub(
        r'"C\[age, age\]" = \[.*?\n\]', '"C[age, age]" = "contacts.csv"', model().to_toml(), flags=re.S
    )
    (tmp_path / "model.toml").write_text(toml)
    assert "contacts.csv" in toml
    assert bnode.Model.from_toml(tmp_path / "model.toml").constants["C[age, age]"] == CONTACTS.tolist()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1,2\n3,4\n", "3 (age) by 3 (age)"),
        ("age,child,adult,aged\nchild,1,1,1\nadult,1,1,1\naged,1,1,1\n", 'no label "aged"'),
        ("1,2,3\n4,,6\n7,8,9\n", "is no number"),
    ],
)
def test_a_matrix_that_does_not_suit_its_groups_is_refused(text, said, tmp_path):
    (tmp_path / "contacts.csv").write_text(text)
    with pytest.raises(InputError, match=r"C\[age, age\].*" + re.escape(said)):
        model(constants={"C[age, age]": tmp_path / "contacts.csv"})


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"constants": {"N[age]": [1, 2]}}, "3 numbers, for [age]"),
        ({"constants": {"M[ages]": 1}}, '"ages" is not under [groups]'),
        ({"flows": {"I -> R": "fitness * I"}}, "(from I, fitness)"),
        ({"flows": {"I -> R": "C * I"}}, "by rows or by columns"),
        ({"flows": {"I -> R": "C @ fitness"}}, "one group that they share"),
        ({"flows": {"I -> R": 'I["baby"]'}}, '"baby" is no label of age'),
        ({"flows": {"S[child] -> S[child]": "S"}}, "leads nowhere"),
        ({"observe": {"all": "poisson(I)"}}, "add it up with total()"),
        ({"observe": {"all": "multinomial(total(I))"}}, "shares counts out over a group"),
        ({"parameters": {"rate": "normal(N, 1)"}}, "rate has no groups"),
        ({"parameters": {"x[age]": "normal(beta, 1, lower=0)"}}, "cannot have bounds"),
        ({"flows": {"I -> R": "exp(t * C) @ I"}}, "varies over time"),
    ],
)
def test_a_mismatch_is_refused_by_name(changes, said):
    with pytest.raises(InputError, match=re.escape(said)):
        model(**changes)


def test_labels_may_come_in_any_order():
    derived = {"both": "N * fitness", "one": 'both["old", "b"]', "other": 'both["b", "old"]'}
    reported = model(derived=derived).system.reported
    assert reported["one"] == reported["other"] == reported["both[old, b]"]


def test_one_cell_of_a_constant_can_be_changed():
    changed = model().fix({"N[old]": 7, "C[child, old]": 9}).system.constants
    assert [changed[x] for x in ("N[child]", "N[old]", "C[child, old]", "C[old, child]")] == [200, 7, 9, 0.25]
