"""What pages and plots make of awkward text, numbers and settings."""

import base64
import io
import re

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cytowas
from cytowas.journal import Journal
from cytowas.report.association.qq import plot_p_values
from cytowas.report.page import Page, Plot, Section, Table
from cytowas.report.style import drawn, p_in_words


def test_dollar_signs_in_names_are_not_mathematics(study):
    result = cytowas.deconvolve(study.betas.iloc[:, :2].set_axis(["$a_$", "b"], axis=1))
    result.plot_composition((figure := Figure()).subplots())
    figure.savefig(io.BytesIO(), format="svg")
    first_image = re.search(r"base64,([^\"]+)", result.to_html())[1]
    assert ">$a_$<" in base64.b64decode(first_image).decode()


def test_a_page_ignores_the_users_matplotlib_settings():
    result = cytowas.power(sd=0.05)
    with mpl.rc_context({"text.usetex": True, "text.color": "white"}):
        page = result.to_html()
    assert page == result.to_html()


def test_cells_have_three_digits_and_a_dash_for_anything_missing():
    frame = pd.DataFrame({"x": pd.array([99.97, -0.0, -2e-7, 0.5, 1234, None, pd.NA, np.nan], object)})
    assert [row[0] for row in Table(frame, "").cells[1:]] == ["100", "0.00", "−2.0e−07", "0.500", "1,234", *"–––"]


@pytest.mark.parametrize(
    ("model", "test", "unit"),
    [("~ arm", "arm[b] - arm[c]", "for arm[b] - arm[c]"), ("~ arm * age", "arm[b]:age", "per unit of arm[b]:age")],
)
def test_a_contrast_of_levels_has_no_unit(study, model, test, unit):
    samples = study.samples.assign(arm=list("abc" * 20))
    page = cytowas.ewas(study.betas.iloc[:50], samples, model, test=test, correct="none").to_html()
    assert f"Effects are the change in methylation {unit}." in page


def test_a_p_value_that_underflowed_is_shown_as_a_bound():
    table = Table(pd.DataFrame({"Effect": [0.0, 0.5], "p": [0.0, 0.02], "FDR": [1e-310, 0.04]}), "")
    assert table.cells[1:] == [["0.00", "<1e−300", "<1e−300"], ["0.500", "0.0200", "0.0400"]]
    assert [p_in_words(p) for p in (0.0, 4.2e-9, 0.013)] == ["p < 10⁻³⁰⁰", "p = 4.2 × 10⁻⁹", "p = 0.013"]


@pytest.mark.parametrize("at_floor", [0, 500])
def test_the_legend_of_a_qq_plot_covers_no_point(at_floor):
    p = np.r_[np.zeros(at_floor), np.random.default_rng(0).random(10_000)]
    with drawn((lambda ax: plot_p_values(ax, {"Without correction": p}),), (3.5, 3)) as figure:
        figure.draw_without_rendering()
        (ax,) = figure.axes
        points = ax.transData.transform(ax.lines[-1].get_xydata())
        assert ax.get_legend().get_window_extent().count_contains(points) == 0


def test_each_image_stands_above_its_own_caption():
    plots = [Plot((lambda ax: ax.set_title("drawn"),) * n, f'{n} <img src="') for n in (1, 2)]
    html = Page("", "", {}, [Section("", plots)], []).render(Journal())
    assert re.findall(r'<img src="([^"]+)" alt="(\d)', html) == [(plots[0].image, "1"), (plots[1].image, "2")]
