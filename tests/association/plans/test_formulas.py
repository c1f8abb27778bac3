import pytest

from cytowas.association.plans.formulas import formula_for, without_column

NAMES = ["bmi", "age", "sex", "sex_hormone", "pack years", "time", "died", "centre"]


@pytest.mark.parametrize(
    ("formula", "exposure", "expected"),
    [
        ("~ exposure + age", "bmi", "~ bmi + age"),
        ("~ age + log(exposure)", "`pack years`", "~ log(`pack years`) + age"),
        ("~ exposure + Age + sex", "age", "~ age + sex"),
        ("~ exposure + prior_exposure + I(x == 'exposure')", "bmi", "~ bmi + prior_exposure + I(x == 'exposure')"),
        ("exposure ~ methylation + age + sex", "age", "age ~ methylation + sex"),
    ],
)
def test_the_exposure_is_tested_and_enters_once(formula, exposure, expected):
    assert formula_for(formula, exposure) == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ bmi + sex + sex_hormone", "~ bmi + sex_hormone"),
        ("~ bmi + C(SEX) + I(age + 1)", "~ bmi + I(age + 1)"),
        ("~ bmi * sex + age", "~ bmi + age"),
        ("~ bmi + age + age:sex", "~ bmi + age"),
        ("~ bmi + (age + pack years) * sex", "~ bmi + age + `pack years`"),
        ("~ bmi + sex * ns(age, 3)", "~ bmi + ns(age, 3)"),
        ("Surv(time, died) ~ methylation + strata(sex)", "Surv(time, died) ~ methylation"),
        ("Surv(time, died) ~ methylation + strata(sex, centre)", "Surv(time, died) ~ methylation + strata(centre)"),
    ],
)
def test_a_stratum_loses_its_column(formula, expected):
    assert without_column(formula, "sex", NAMES) == expected
