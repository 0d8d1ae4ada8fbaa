"""The files to lint, as documents."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from lahar.domain.errors import InputError, LaharError
from lahar.domain.units import some_of
from lahar.evidence.intake import limits
from lahar.evidence.intake.decoding import decode, why_skipped
from lahar.evidence.intake.sources import Location, Source
from lahar.evidence.intake.yaml_values import BrokenYaml
from lahar.replay.lint.documents import LinedDocument, read_documents
from lahar.replay.lint.manifests import broken
from lahar.replay.lint.problems import Problem, SkippedFile

LARGEST_FILE = 32 * limits.MIB
TEMPLATE = "it is a template, so lint what it renders to"

_SUFFIXES = (".yaml", ".yml", ".json", ".conf")
_OURS = re.compile(r"volcano|PriorityClass|\btiers\b", re.IGNORECASE)
_NODE = re.compile(r"""\bkind"?: *"?Node(List)?\b""")
_IGNORE = re.compile(r"#\s*lahar:\s*ignore\b")
_TEMPLATED = re.compile(r"^[ \t]*(?:- )?(?:\{[{%]|\$\{)|: \{\{", re.MULTILINE)
_START = re.compile(r"^(?:%YAML.*\n)?---(?=\s|$)", re.MULTILINE)
_DEFINITION = re.compile(r"^kind: CustomResourceDefinition$", re.MULTILINE)
_ELSEWHERE = "Give a snapshot with --cluster, and a log with --log"


class LintedFiles:
    """In a folder only YAML and JSON count, as for kubectl, since a README's examples are not applied."""

    def __init__(self, sources: Iterable[Source], given: Sequence[Location]) -> None:
        self.documents: list[LinedDocument] = []
        self.problems: list[Problem] = []
        self.skipped: list[SkippedFile] = []
        self.snapshots: list[Source] = []
        """Those that list a cluster's nodes. Beside other files, they are the cluster that those are for."""
        self._ignored: set[tuple[str, int]] = set()
        self._named = [each.path if isinstance(each, Source) else os.fspath(Path(each)) for each in given]
        wanted = (each for each in sources if each.path in self._named or each.name.lower().endswith(_SUFFIXES))
        texts = {source: self._text_of(source) for source in sorted(wanted, key=lambda source: source.path)}
        live = [source for source, text in texts.items() if _NODE.search(text) and "resourceVersion" in text]
        self.snapshots = live if len(live) < len(texts) else []
        for source, text in texts.items():
            if source not in self.snapshots:
                self._read(source, text)
        if not (self.documents or self.problems or self.skipped):
            raise LaharError(f"There is no manifest or scheduler config in {some_of(self._named)}.")

    def patches(self) -> set[Path]:
        """The files that a kustomization lays over others."""
        return {
            (Path(document.file).parent / value).resolve()
            for document in self.documents
            if Path(document.file).stem.lower() == "kustomization"
            for path, value in document.fields()
            if str(path[0]).startswith("patches") and isinstance(value, str) and value.endswith(_SUFFIXES)
        }

    def heeded(self, problems: Iterable[Problem], ignore: Collection[str]) -> tuple[Problem, ...]:
        """In order, and once each, though an anchor is used twice."""
        kept = (each for each in problems if each.rule not in ignore and (each.file, each.line) not in self._ignored)
        once = {(each.file, each.line, each.rule, re.sub(r"\[\d+\]", "", each.summary)): each for each in [*kept][::-1]}
        return tuple(once[key] for key in sorted(once))

    def _text_of(self, source: Source) -> str:
        with source.open() as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(
                source.path, None, f"it is over the limit of {LARGEST_FILE // limits.MIB} MiB. {_ELSEWHERE}"
            )
        reason = why_skipped(data[:4096]) if data else None
        if reason and source.path in self._named:
            raise InputError(source.path, None, f"this is {reason}. {_ELSEWHERE}")
        return "" if reason else decode(data)

    def _read(self, source: Source, text: str) -> None:
        file = "stdin" if source.path == "-" else source.path
        self._ignored |= {(file, n) for n, line in enumerate(text.split("\n"), 1) if _IGNORE.search(line)}
        documents, faults = [], []
        for lines_before, part in _parts(text):
            try:
                documents += [item for each in read_documents(file, part, lines_before) for item in each.items()]
            except BrokenYaml as error:
                faults.append((error, part))
        matters = source.path in self._named or bool(_OURS.search(text))
        if any(_TEMPLATED.search(part) for _, part in faults):
            self.skipped += [SkippedFile(file=file, reason=TEMPLATE)] * matters
            return
        self.problems += [broken(file, error) for error, _ in faults if matters]
        self.documents += [each for each in documents if each.value is not None]


def _parts(text: str) -> Iterator[tuple[int, str]]:
    """Each document, with the number of lines above it. CRDs are left out, being most of a rendered chart."""
    start = lines = 0
    for end in (*(each.start() for each in _START.finditer(text)), len(text)):
        if not _DEFINITION.search(part := text[start:end]):
            yield lines, part
        start, lines = end, lines + part.count("\n")
