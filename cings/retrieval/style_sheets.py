"""The elements that a web page's styles hide from every reader."""

from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import Any

import tinycss2

_HIDING_VALUES = {"display": ("none",), "visibility": ("hidden", "collapse")}
_WHOLE_PAGE = ("html", "body", "main")  # Some pages are hidden until their script has run.


def hidden_by_style(page: Any) -> list[Any]:
    """One that another rule names and shows, as for an open tab or a small screen, is not."""
    hiding, shown = [], set[str]()
    for sheet in page.find_all("style"):
        rules = tinycss2.parse_stylesheet(sheet.get_text())
        for selector, hides, is_conditional in _selectors(
            rules, sheet.get("media", "all") != "all"
        ):
            if not hides:
                shown |= _target_names(selector)
            elif not is_conditional:
                hiding.append(selector)
    found = [one for one in page.find_all(style=True) if _hides(one["style"])]
    present = {name for one in page.find_all() for name in (one.name, *_own_names(one))}
    for selector in (one for one in hiding if _target_names(one) <= present):
        for element in _matching(page, selector):
            names = _own_names(element) | (_target_names(selector) & {element.name})
            if shown.isdisjoint(names) and _hides(element.get("style", "")) is None:
                found.append(element)
    return [one for one in found if one.name not in _WHOLE_PAGE]


def _selectors(rules: list[Any], is_conditional: bool) -> Iterator[tuple[list[Any], bool, bool]]:
    """Each that hides or shows, with whether it hides, and whether only under some condition."""
    for rule in rules:
        if rule.type == "at-rule" and rule.content:
            yield from _selectors(tinycss2.parse_rule_list(rule.content), True)
        elif rule.type == "qualified-rule" and (hides := _hides(rule.content)) is not None:
            parts = groupby(rule.prelude, lambda token: token == ",")
            yield from (
                (list(one), hides, is_conditional) for is_comma, one in parts if not is_comma
            )


def _hides(declarations: Any) -> bool | None:
    """None if they neither hide nor show."""
    settings = {
        one.lower_name: tinycss2.serialize(one.value).strip().lower()
        for one in tinycss2.parse_blocks_contents(declarations)
        if one.type == "declaration" and one.lower_name in _HIDING_VALUES
    }
    return any(settings[name] in _HIDING_VALUES[name] for name in settings) if settings else None


def _target_names(selector: list[Any]) -> set[str]:
    """The tag, classes and id in a selector's last part."""
    backwards = reversed(selector[:-1] if selector[-1].type == "whitespace" else selector)
    last = takewhile(lambda one: one.type != "whitespace" and one not in (">", "+", "~"), backwards)
    return {one.value for one in last if one.type in ("ident", "hash")}


def _own_names(element: Any) -> set[str]:
    return {*element.get("class", ()), *element.get("id", "").split()}


def _matching(page: Any, selector: list[Any]) -> list[Any]:
    from soupsieve import SelectorSyntaxError

    try:
        return page.select(tinycss2.serialize(selector))
    except (SelectorSyntaxError, NotImplementedError):  # A browser skips such a rule too.
        return []
