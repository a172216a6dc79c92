"""Reads documents with labelled questions: BEIR folders and SQuAD-style files."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from ctxmode.evaluation.cases import Case, Question
from ctxmode.evaluation.records import Shape, checked, opened, records
from ctxmode_memory.errors import InputError


class _Text(Shape):
    id: str = Field(alias="_id")
    text: str
    title: str | None = None


def beir_files(folder: Path) -> tuple[Path, Path, Path]:
    """The corpus, the queries and the judgements."""

    def first(*names: str) -> Path:
        for path in (folder / f"{name}{ending}" for name in names for ending in ("", ".gz")):
            if path.is_file():
                return path
        raise InputError(f"{folder} has no {names[0]}. Name a data file, or a folder in BEIR's layout.")

    return first("corpus.jsonl"), first("queries.jsonl"), first("qrels/test.tsv", "qrels/dev.tsv")


def _texts(path: Path) -> Iterator[_Text]:
    return (checked(_Text, record, where) for record, where in records(path))


def _judgements(path: Path) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    with opened(path) as file:
        rows = csv.reader(io.TextIOWrapper(file, encoding="utf-8-sig", newline=""), delimiter="\t")
        try:
            for query, document, grade in (row for row in rows if "".join(row).strip()):
                if grade.strip().lower() != "score" and int(grade) > 0:
                    grades[query][document] = int(grade)
        except (ValueError, csv.Error) as error:
            raise InputError(
                f"{path.name}, line {rows.line_num}: expected a query's id, a document's id and a whole number, "
                "with tabs between them, in UTF-8."
            ) from error
    return grades


def beir(folder: Path) -> Case:
    corpus, queries, qrels = beir_files(folder)
    grades = _judgements(qrels)
    questions = [
        Question(query.id, query.text, "all", None, tuple(grades[query.id]), grades=grades[query.id])
        for query in _texts(queries)
        if query.id in grades
    ]
    documents = [
        {"id": each.id, "title": each.title or None, "text": text}
        for each in _texts(corpus)
        if (text := each.text.strip() or (each.title or "").strip())
    ]
    return Case(folder.resolve().name, [], questions, documents)


class _Answer(Shape):
    text: str


class _Asked(Shape):
    id: str
    question: str
    answers: list[_Answer] = Field(default_factory=list)
    is_impossible: bool = False


class _Paragraph(Shape):
    context: str
    qas: list[_Asked]


class _Article(Shape):
    paragraphs: list[_Paragraph]


class _Squad(Shape):
    data: list[_Article]


def _paragraphs(record: object, where: str) -> Iterator[tuple[str, _Paragraph]]:
    for number, article in enumerate(checked(_Squad, record, where).data):
        for place, paragraph in enumerate(article.paragraphs):
            yield f"{number}:{place}", paragraph


def squad(record: object, where: str, name: str, parallel: Path | None) -> Case:
    """Each paragraph is a document. Titles are left out: translations keep the English ones."""
    wording = {
        asked.id: asked.question
        for other in (records(parallel) if parallel else ())
        for _, paragraph in _paragraphs(*other)
        for asked in paragraph.qas
    }
    ids: dict[str, str] = {}
    questions = []
    for place, paragraph in _paragraphs(record, where):
        id = ids.setdefault(paragraph.context, place)
        for asked in paragraph.qas:
            if not asked.is_impossible and (text := wording.get(asked.id) if parallel else asked.question):
                answer = asked.answers[0].text if asked.answers else None
                questions.append(Question(asked.id, text, "all", None, (id,), answer))
    if parallel and not questions:
        raise InputError(f"{parallel.name} shares no question id with {name}. Give a translation of the same set.")
    return Case(name, [], questions, [{"id": id, "text": text} for text, id in ids.items()])
