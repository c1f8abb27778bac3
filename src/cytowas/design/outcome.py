"""Formulas with an outcome on the left, in which methylation is a predictor."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.design.expressions import ALIAS, alias_columns, find_column
from cytowas.design.formula import build_design
from cytowas.design.model_matrix import Design, Outcome
from cytowas.design.variables import as_groups, as_read, as_variable, quoted
from cytowas.errors import InputError, counted, listing

_METHYLATION = re.compile(r"(?i)(?<![\w.`])methylation(?![\w.`])")
_PIECES = re.compile(r"`[^`]*`|'[^']*'|\"[^\"]*\"|.", re.DOTALL)
_KEYWORD = re.compile(r"\b(time|event)\s*=(?!=)")
_EXAMPLE = '"case ~ methylation + age"'
_EVENT_WORDS = {"true": 1, "yes": 1, "event": 1, "dead": 1, "died": 1, "deceased": 1}
_EVENT_WORDS |= {"false": 0, "no": 0, "censored": 0, "alive": 0, "living": 0}


def build_model(formula: str, sheet: pd.DataFrame, test: str | None = None, **options: Any) -> Design:
    """As :func:`~cytowas.design.formula.build_design`, but methylation may be the predictor of an ``outcome``.

    The design then has the covariates, and in the exposure's place the outcome: for ``Surv``, its log-rank scores.
    Corrections and the other linear steps treat it as any exposure.
    """
    left, _, right = (part.strip() for part in formula.rpartition("~"))
    if not predicts_outcome(formula):
        return build_design(f"~ {right}" if left else formula, sheet, test, **options)
    if test is not None and not _METHYLATION.fullmatch(test.strip()):
        raise InputError(f"With {left} as the outcome, methylation is what is tested. Leave out --test.")
    names, terms = list(sheet.columns), _covariate_terms(left, right)
    stratifying = {
        term: [_column(name, names) for name in arguments] for term in terms if (arguments := _call("strata", term))
    }
    by = [name for columns in stratifying.values() for name in columns]
    covariates = [term for term in terms if term not in stratifying] + [f"C({quoted(name)})" for name in by]

    event, response = None, left
    if arguments := _call("Surv", left):
        time, event = _survival(arguments, sheet)
        # The time stands in for the outcome until the complete cases are known.
        sheet, response = sheet.loc[event.index], f"I({quoted(time.name)})"
        _check_response(quoted(_column(re.sub(r"(?s)==.*", "", _in_order(arguments)[1]), names)), covariates, names)
    _check_response(response, covariates, names)
    design = build_design(" + ".join([f"~ {response}", *covariates]), sheet, **options)
    if design.n_tested > 1:
        raise InputError(
            f"The outcome {left} must be a number or have two values, but it has {design.n_tested + 1} groups. Choose "
            f'two with --subset, or compare them all with methylation as the outcome: "~ {left} + …".'
        )

    values = design.columns.iloc[:, -1]
    strata = pd.DataFrame({name: as_groups(sheet[name]) for name in by}, sheet.index).loc[design.samples]
    codes = strata.groupby(by, observed=True).ngroup() if by else None
    if event is not None:
        outcome = Outcome("Cox", _with_events(event[design.samples]), values.rename(time.name), codes)
        scores = _log_rank_scores(values, outcome.values).rename(left)
        design = replace(design, columns=pd.concat([design.columns.iloc[:, :-1], scores], axis=1), label=left)
        design = replace(design, variable=outcome.values.map({0.0: "censored", 1.0: "event"}).astype("category"))
    elif values.nunique() == 2:
        label = design.tested if values.isin([0, 1]).all() and "[" in design.tested else f"{left} = {values.max():g}"
        cases = (values == values.max()).astype(float).rename(label)
        outcome = Outcome("logistic", cases) if codes is None else _matched(cases, codes)
        design = replace(design, columns=design.columns.assign(**{str(values.name): cases}))
    elif by:
        raise InputError(f"strata() is for Cox and logistic models. In a linear model, write C({quoted(by[0])}).")
    else:
        outcome = Outcome("linear", values.rename(left))
    journal.note(f"Methylation is the predictor, in {describe_outcome(outcome, design.samples)}.")
    return replace(design, formula=" + ".join([f"{left} ~ methylation", *terms]), outcome=outcome).checked()


def predicts_outcome(formula: str) -> bool:
    """Whether the formula has something other than methylation on its left."""
    left = formula.rpartition("~")[0].strip()
    return bool(left) and not _METHYLATION.fullmatch(left)


def describe_outcome(outcome: Outcome, samples: pd.Index) -> str:
    """The kind of regression and what it models, in these samples."""
    name, total = outcome.values.name, int(outcome.values[samples].sum())
    if outcome.kind == "linear":
        return f"linear regression of {name}"
    within = "" if outcome.strata is None else f" within {outcome.strata[samples].nunique():,} strata"
    if outcome.kind == "Cox":
        return f"Cox regression of the time to {name} ({counted(total, 'event')}){within}"
    counts = f"{counted(total, 'case')} and {counted(len(samples) - total, 'control')}"
    return f"{outcome.kind} regression of {name} ({counts}){within}"


def columns_named(formula: str, names: list[str]) -> list[str]:
    """The sample sheet's columns in a formula that :func:`build_model` accepted, in the order written."""
    text = _KEYWORD.sub("", formula)
    if text.rpartition("~")[0].strip():
        text = _METHYLATION.sub("1", text)
    return list(alias_columns(text, names, "The model")[1].values())


def _split(text: str, separator: str) -> list[str]:
    """The parts between separators that stand outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in _PIECES.findall(text):
        depth += (piece == "(") - (piece == ")")
        if piece == separator and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]


def _call(function: str, text: str) -> list[str]:
    """The arguments if the text is a call of this function, and otherwise none."""
    match = re.fullmatch(rf"(?is){function}\s*\((.*)\)", text)
    return _split(match[1], ",") if match else []


def _column(text: str, names: list[str]) -> str:
    return find_column(text.strip().strip("`"), names, "The model")


def _covariate_terms(left: str, right: str) -> list[str]:
    terms = _split(right, "+")
    others = [term for term in terms if not _METHYLATION.fullmatch(term)]
    if mixed := [term for term in others if _METHYLATION.search(term)]:
        raise InputError(
            f"The model has {mixed[0]}, but methylation can only be a term of its own, as in {_EXAMPLE}. For M-values "
            "use --scale m; for an interaction, make methylation the outcome."
        )
    if len(others) == len(terms):
        raise InputError(
            f'The model has {left} before "~", but no methylation after it. To predict {left} from each CpG, write '
            f'"{left} ~ methylation + {right}". With methylation as the outcome, write "~ {right}".'
        )
    return others


def _check_response(response: str, covariates: list[str], names: list[str]) -> None:
    text, own = alias_columns(response, names, "The model")
    if not own or not (ALIAS.fullmatch(text) or (_call(r"[\w.]+", text) and len(_split(text, "+")) == 1)):
        raise InputError(f"The outcome {response} must be one column or a function of columns, as in {_EXAMPLE}.")
    if both := set(own.values()) & set(alias_columns(" + ".join(covariates), names, "The model")[1].values()):
        raise InputError(f"{listing(both)} is both the outcome and a covariate. Remove it from the covariates.")


def _in_order(arguments: list[str]) -> list[str]:
    """The time and the event, without any ``time =`` and ``event =``."""
    ordered = arguments[::-1] if re.match(r"event\s*=(?!=)", arguments[0]) else arguments
    return [_KEYWORD.sub("", argument) for argument in ordered]


def _survival(arguments: list[str], sheet: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The follow-up time, and 1 or 0 for the event in the samples where that is known."""
    if len(arguments) != 2:
        raise InputError(
            "Write Surv(time, event), with the length of follow-up and whether it ended in the event. Delayed entry "
            "is not supported: use the time since sampling, and adjust for age."
        )
    names = list(sheet.columns)
    when, what = _in_order(arguments)
    time = as_variable(sheet[_column(when, names)], "Surv")
    if (time < 0).any():
        raise InputError(f"The time {time.name} is negative for sample {listing(time.index[time < 0])}.")
    name, _, wanted = what.partition("==")
    event = _events(as_variable(sheet[_column(name, names)], "C"), wanted.strip().strip("'\""))
    if len(unknown := event.index[event.isna()]):
        journal.count("samples_with_missing_event", len(unknown))
        journal.warn(
            f"Left out {counted(len(unknown), 'sample')} with no value for {name.strip()}: {listing(unknown)}."
        )
    return time, event.dropna()


def _events(status: pd.Series, wanted: str) -> pd.Series:
    """R's codings, 0/1 and 1/2, words that leave no doubt, or whichever value is ``wanted``."""
    text = as_read(status.dropna().astype(str))
    seen = set(text)
    if wanted:
        coding = {value: value == as_read(pd.Series([wanted])).item() for value in seen}
    else:
        codings: list[dict[str, Any]] = [{"0": 0, "1": 1}, {"1": 0, "2": 1}, _EVENT_WORDS]
        coding = next((known for known in codings if seen <= set(known)), {})
    if not (events := sorted(value for value in seen if coding.get(value))):
        raise InputError(
            f"Cannot tell which samples had the event: {status.name} has {listing(sorted(seen))}. Code events as 1 "
            f"and the rest as 0, or name the event's value, as in Surv(time, {quoted(status.name)} == 'dead')."
        )
    return text.map(coding).astype(float).reindex(status.index).rename(f"{status.name} = {' or '.join(events)}")


def _with_events(event: pd.Series) -> pd.Series:
    if not event.any():
        raise InputError(f"None of the {len(event):,} samples with every variable has {event.name}.")
    return event


def _matched(cases: pd.Series, strata: pd.Series) -> Outcome:
    """With one case to a set, the conditional likelihood is Cox's with all times equal."""
    if (most := cases.groupby(strata).sum().max()) > 1:
        raise InputError(
            f"Conditional logistic regression needs matched sets of one case each, but a stratum has {most:.0f}. "
            "For larger groups, write C() in place of strata()."
        )
    return Outcome("conditional logistic", cases, pd.Series(1.0, cases.index), strata)


def _log_rank_scores(time: pd.Series, event: pd.Series) -> pd.Series:
    """The event less the Nelson–Aalen cumulative hazard: the martingale residual of a model without covariates."""
    _, ranks, leaving = np.unique(time, return_inverse=True, return_counts=True)
    return event - np.cumsum(np.bincount(ranks, event) / np.cumsum(leaving[::-1])[::-1])[ranks]
