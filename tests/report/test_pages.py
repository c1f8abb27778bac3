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
from cytowas.report.page import Table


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
