"""Reads promptfoo's config and tests. Each test, with each prompt, is a case."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from pathlib import Path

from governor.formats.skill_md import holds_skill
from governor.model.cases import Case
from governor.model.text import counted
from governor.suites.evals_json import PROMPTS
from governor.suites.nunjucks import Template, as_javascript
from governor.suites.promptfoo_assertions import ACTIVATION, SET, Assertions
from governor.suites.promptfoo_files import FILE, Files, Prompt
from governor.suites.suite import (
    PROMPTFOO_CONFIG,
    AbsentError,
    Caveat,
    Found,
    Suite,
    SuiteEntry,
    UnsupportedError,
    Unusable,
    as_list,
    as_table,
    data_in,
    listed,
    number_in,
    skills_named,
)

_MOST_COMBINATIONS = 10_000
_OWNERS = ("skill", "skill_name", "skillName", "skill_path", "skillPath")
_TEST_KEYS = {"description", "vars", "assert", "options", "metadata", "prompts", "threshold"}
_OPTIONS = {"prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts", "runSerially"}
_TRANSFORMS = {"transform", "postprocess"}
_CONFIG_KEYS = {"prompts", "tests", "scenarios", "defaultTest", "providers", "targets"}
_CHANGES_NOTHING = {"description", "tags", "metadata", "sharing", "outputPath", "$schema"}

Test = dict[str, object]


def is_promptfoo(path: Path, data: object) -> bool:
    config = data if isinstance(data, Mapping) else {"tests": data}
    tests = as_list(config.get("tests"))
    if any(isinstance(test, Mapping) and test.keys() & set(PROMPTS) for test in tests):
        return False
    return (
        path.name.startswith(PROMPTFOO_CONFIG)
        or "defaultTest" in config
        or config.keys() >= {"prompts", "providers"}
        or any("vars" in t if isinstance(t, Mapping) else str(t).startswith(FILE) for t in tests)
    )


class Promptfoo(Suite):
    def entries(self) -> Iterator[SuiteEntry]:
        self._files = files = Files(self)
        is_table = self.path.suffix.lower() == ".csv"
        data = [self.path.name] if is_table else files.resolved(data_in(self.path))
        config = data if isinstance(data, dict) else {"tests": data}
        self._about(config)
        try:
            self._prompts = list(files.prompts(config.get("prompts")))
            self._default = as_table(files.loaded(config.get("defaultTest")), "defaultTest")
            tests = [*files.tests(config.get("tests")), *self._scenarios(config.get("scenarios"))]
            if not config.get("tests") and not config.get("scenarios") and self._prompts:
                tests = [{}]
            self._defaults = files.variables(self._default.get("vars"))
        except (AbsentError, UnsupportedError) as error:
            raise ValueError(f"every test needs what cannot be read: {error}") from None
        if len(self._prompts) > 1:
            self.warn(f"each test is a case with each of its {len(self._prompts)} prompts")
        for test in tests:
            name = as_javascript(test.get("description"))
            yield SuiteEntry(name, self._owners(test), partial(self._cases, test))

    def _about(self, config: Mapping[str, object]) -> None:
        if providers := as_list(config.get("providers") or config.get("targets")):
            self.warn(
                f"the audit's agent answers in the place of its {counted(len(providers), 'provider')}"
                ", whose settings, folders and code are not used"
            )
        if rest := sorted(config.keys() - _CONFIG_KEYS - _CHANGES_NOTHING - self._files.targets):
            self.warn(f"these settings are not applied: {listed(rest, len(rest))}")

    def _scenarios(self, given: object) -> Iterator[Test]:
        files = self._files
        for scenario in (s for each in as_list(given) for s in as_list(files.loaded(each))):
            fields = as_table(scenario, "a scenario")
            tests = list(files.tests(fields.get("tests"))) if "tests" in fields else [{}]
            for shared, test in product(files.tests(fields.get("config")), tests):
                both = shared, test
                yield (shared | test) | {
                    "vars": {k: v for t in both for k, v in files.variables(t.get("vars")).items()},
                    "options": {k: v for t in both for k, v in _options(t).items()},
                    "assert": [each for t in both for each in as_list(t.get("assert"))],
                }

    def _owners(self, test: Test) -> frozenset[str]:
        said: list[object] = []
        for part in ("metadata", "vars"):
            tables = (t.get(part) for t in (self._default, test))
            both = {k: v for table in tables if isinstance(table, dict) for k, v in table.items()}
            said += [both.get(key) for key in _OWNERS]
            said += [v for v in both.values() if str(v).endswith("/SKILL.md")]
        for each in (*as_list(self._default.get("assert")), *as_list(test.get("assert"))):
            if isinstance(each, dict) and each.get("type") in ("skill-used", "not-skill-used"):
                said.append(each.get("value"))
        return skills_named(*said)

    def _cases(self, test: Test, name: str) -> Iterator[Case]:
        options, whole = _options(self._default) | _options(test), self._default | test
        if key := next(iter({"providerOutput", "transformVars"} & {*whole, *options}), None):
            raise UnsupportedError(f'"{key}"')
        variables = self._defaults | self._files.variables(test.get("vars"))
        inherited = None if options.get("disableDefaultAsserts") else self._default.get("assert")
        asserted = [*as_list(inherited), *as_list(test.get("assert"))]
        asserted, wanted_share = _unwrapped(asserted, whole.get("threshold"))
        settings = sorted((whole.keys() - _TEST_KEYS) | (options.keys() - _OPTIONS - _TRANSFORMS))
        prompts = self._prompts or [_bare_prompt(variables)]
        if wanted := [str(label) for label in as_list(whole.get("prompts"))]:
            prompts = [p for p in prompts if any(_is_called(p, label) for label in wanted)]
            if not prompts:
                raise UnsupportedError(f"the prompt {listed(wanted)}, which the config lacks")
        combinations = self._combinations(variables, not options.get("disableVarExpansion"))
        pairs, seen = list(product(prompts, combinations)), set[object]()
        for number, (prompt, chosen) in enumerate(pairs, 1):
            own = name if len(pairs) == 1 else self.unique(f"{name[:70]}.{number}", number)
            try:
                template, notes = self._template(chosen)
                task = self._task(prompt, options, template, notes)
            except UnsupportedError as error:
                self.leave_out(own, error)
                continue
            reader = Assertions(template, self._files, self.names)
            found = list(reader.read(asserted))
            if (key := repr((task, found))) in seen:
                self.note(own, "a case is left out, because it is the same as the one before")
                continue
            seen.add(key)
            if options.keys() & _TRANSFORMS:
                graded = (each for each in found if not isinstance(each, Caveat))
                found = [Unusable("an assertion on a transformed output") for _ in graded]
            notes += [Caveat(f'the setting "{key}" is not applied') for key in settings]
            idle = sorted(chosen.keys() - template.used - set(_OWNERS))
            notes += [Caveat(f'the variable "{key}" is in no prompt or check') for key in idle]
            threshold = _threshold(wanted_share, found, notes)
            checks, lines = self.sort(own, [*found, *notes])
            yield Case(
                own,
                task,
                checks=checks,
                checklist=lines,
                should_trigger=reader.trigger,
                scored=bool(checks or lines) or reader.trigger is None,
                threshold=threshold,
            )

    def _combinations(self, variables: Test, expand: bool) -> list[Test]:
        """A list of texts stands for one test with each, and so does a pattern of files."""

        def choices(value: object) -> list[object]:
            if expand and isinstance(value, str) and value.startswith(FILE):
                return [f"{FILE}{path}" for path in self._files.matching(value)]
            is_list = isinstance(value, list) and value and isinstance(value[0], str)
            return as_list(value) if expand and is_list else [value]

        every = list(map(choices, variables.values()))
        if math.prod(map(len, every)) > _MOST_COMBINATIONS:
            raise ValueError(f"a test's variables have over {_MOST_COMBINATIONS:,} combinations")
        return [dict(zip(variables, values, strict=True)) for values in product(*every)]

    def _template(self, chosen: Test) -> tuple[Template, list[Found]]:
        """A variable may be a file, or use other variables. One that is the skill is emptied."""
        values, notes, used = dict[str, object](), list[Found](), set[str]()
        for key, given in chosen.items():
            value = self._files.variable(given)
            if isinstance(value, str) and (self._files.is_skill(given) or self._has_skill(value)):
                notes.append(Caveat(f'the variable "{key}" holds the skill, so it is left empty'))
                value = ""
                used.add(key)
            values[key] = value.removesuffix("\n") if isinstance(value, str) else value
        for _ in range(2):
            for key, value in values.items():
                if isinstance(value, str):
                    with suppress(ValueError):  # Then it is text, such as a sample of code.
                        text = (inner := Template(values)).render(value)
                        if not inner.unset:
                            values[key] = text
                            used |= inner.used
                    if re.search(r"\{\{\s*env\.", value) and value.lstrip().startswith("{{"):
                        raise UnsupportedError("a template that reads env")
        template = Template(values)
        template.used |= used
        return template, notes

    def _task(self, prompt: Prompt, options: Test, template: Template, notes: list[Found]) -> str:
        if prompt.needs:
            raise UnsupportedError(prompt.needs)
        prefix, suffix = (as_javascript(options.get(key)) for key in ("prefix", "suffix"))
        try:
            task = template.render(prefix + prompt.user + suffix)
            is_empty = template.unset and not template.used
            system = template.render(prompt.system).strip()
        except ValueError as error:
            raise UnsupportedError(str(error)) from None
        if is_empty or not task.strip():
            raise UnsupportedError(f"a value for {listed(sorted(template.unset)) or 'its prompt'}")
        notes += [Caveat(f'the variable "{key}" is not set') for key in sorted(template.unset)]
        if self._has_skill(task):
            raise UnsupportedError("the skill in its prompt, where the baseline would read it")
        if self._has_skill(system):
            notes.append(Caveat("a system message holds the skill, so it is left out"))
        elif system:
            notes.append(Caveat("a system message is sent as the start of the prompt"))
            return f"{system}\n\n{task}"
        return task

    def _has_skill(self, text: str) -> bool:
        return holds_skill(text, self.text)


def _options(test: Test) -> Test:
    return as_table(test.get("options"), "options")


def _unwrapped(asserted: list[object], threshold: object) -> tuple[list[object], object]:
    """A test that asserts just one set passes when that set does."""
    match asserted:
        case [{"type": "assert-set", **rest}] if threshold is None and rest.get("weight") != 0:
            return as_list(rest.get("assert")), rest.get("threshold")
    return asserted, threshold


def _threshold(given: object, found: list[Found], notes: list[Found]) -> Decimal | None:
    """Over other checks than the test's own, the same share would mean something else."""
    if given is None:
        return None
    if not (share := number_in(given)) or share > 1:
        notes.append(Caveat(f"the threshold {given} is no share above 0, so it is not applied"))
        return None
    if any(isinstance(each, Unusable) or each in (SET, ACTIVATION) for each in found):
        notes.append(
            Caveat("a threshold is not applied, since not every assertion under it is scored")
        )
        return None
    return share


def _is_called(prompt: Prompt, label: str) -> bool:
    return fnmatchcase(prompt.label, label) or prompt.label.startswith(f"{label}:")


def _bare_prompt(variables: Test) -> Prompt:
    """Tests without a config ask what their variable for the task holds."""
    sole = list(variables) if len(variables) == 1 else []
    key = next((key for key in (*PROMPTS, *sole) if key in variables), "prompt")
    return Prompt("", f"{{{{ {key} }}}}")
