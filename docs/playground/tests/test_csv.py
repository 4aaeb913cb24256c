"""Tables, as people save them."""

import pytest
from driver import expect

PLAIN = "length,mass,kind\n1.5,1200,Adélie\n-0.25,950.5,Gentoo\n3,800,Adélie\n"
POINTS = [[1.5, 1200, 0], [-0.25, 950.5, 1], [3, 800, 0]]
SAME = {
    "plain": PLAIN,
    "Excel's UTF-8": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": PLAIN.replace("1200", '"1,200"'),
    "title and empty rows": "Penguins, measured in, 2009\n,,\n" + PLAIN + "\n,,\n",
    "spaces": PLAIN.replace(",", " , ").replace("-", "−"),
    "row numbers": ",length,mass,kind\n0,1.5,1200,Adélie\n1,-.25,950.5,Gentoo\n2,3,8e2,Adélie",
}
REFUSED = {
    "“about 3” in row 4 of “length” is not a number": PLAIN.replace("3,", "about 3,"),
    "may have decimals or thousands": 'a,b,c\n"1,200",2,x\n"3,400",4,y\n',
    "Row 3 has more cells": PLAIN.replace("950.5", "950,5"),
    "quotation mark": PLAIN.replace("Gentoo", '"Gentoo'),
    "needs three columns": "a,b\n1,2\n",
    "needs 2 to 10 different values, but has 1": PLAIN.replace("Gentoo", "Adélie"),
    "not text in UTF-8": b"PK\x03\x04\x14\x00",
    "labels are not in UTF-8": PLAIN.encode("cp1252"),
    "5,001 rows. The limit is 5,000": "a,b,c\n" + "1,2,x\n" * 5001,
}


@pytest.mark.parametrize("name", SAME)
def test_these_files_give_the_same_points(app, name):
    app.train()
    app.load(SAME[name])
    settings = app.settings()
    assert settings["points"] == POINTS
    assert (settings["columns"], settings["classes"]) == (
        ["length", "mass"],
        ["Adélie", "Gentoo"],
    )


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_cause_and_keeps_the_run(app, words):
    app.train()
    app.load(REFUSED[words])
    expect(app.alert).to_contain_text(words)
    expect(app.button("Play")).to_be_enabled()


def test_columns_are_picked_and_gaps_are_reported(app):
    app.train(model="svm")
    app.load("a,b,c,sign\n5,2,30,+\n1,9,10,-\n4,7,NA,-\n2,1,20,+\n")
    app.field("Up").select_option(label="c")
    expect(app.main).to_contain_text(
        "Read 3 rows. Left out 1 with a missing value, first row 4"
    )
    assert [point[:2] for point in app.settings()["points"]] == [[5, 30], [1, 10], [2, 20]]
    assert app.exported()["support vectors"] == str(app.main.locator("circle.ring").count())
