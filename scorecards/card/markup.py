"""Render the card as Markdown tables for pull requests and as LaTeX tables for papers."""

import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np

from scorecards import labels, style
from scorecards.card.cells import DAMPING_SYMBOL, FILL_COLOURS, NO_DATA
from scorecards.card.layouts import Card
from scorecards.card.panels import Panel

MAX_LATEX_ROWS, MAX_LATEX_COLUMNS = 45, 15
LATEX_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # after \\ LaTeX would parse them as that command's options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "≥": r"$\geq$", "≤": r"$\leq$", "−": "$-$"}
)


def _escape_latex(text: str) -> str:
    return re.sub(
        r"[^\x00-\x7f]", _escape_latex_character, labels.to_single_line(text).translate(LATEX_ESCAPES)
    )


def _escape_latex_character(match: re.Match[str]) -> str:
    """Encode a non-ASCII character. pdfLaTeX fails on unknown characters, so it gets their code point."""
    character = match[0]
    if 0x3B1 <= ord(character) <= 0x3C9 and character not in "ος":
        return rf"$\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    if character in "°µ²³×“”–—ßøØæÆ" or re.match(
        "[A-Za-z][\u0300-\u030c\u0327]$", unicodedata.normalize("NFD", character)
    ):
        return character
    return rf"\ifdefined\Umathcode {character}\else[U+{ord(character):04X}]\fi{{}}"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#@])", r"\\\1", labels.to_single_line(text))


def _format_cell_number(card: Card, row: int) -> str:
    cells = card.cells
    flag = DAMPING_SYMBOL.character if cells.is_damping_gain[row] else ""
    if card.shows_values:
        return cells.format_value(row) + flag
    percent = cells.change[row] if np.isnan(cells.shade[row]) else cells.shade[row]
    decimals = 1 if abs(percent) < 9.95 else 0
    return "" if np.isnan(percent) else f"{percent:+.{decimals}f}{flag}".replace("-", "−")


def _iter_table_rows(
    card: Card, panel: Panel, escape: Callable[[str], str], format_cell: Callable[[int, bool], str]
) -> Iterator[list[str]]:
    """Yield each row of `panel` as its escaped labels followed by its formatted cells."""
    label_depths = [depth for depth, names in enumerate(zip(*panel.rows, strict=True)) if any(names)]
    for names, rows, is_best, is_coverage in zip(
        panel.rows, panel.grid, panel.is_best, panel.is_coverage, strict=True
    ):
        row_labels = [escape(names[depth]) for depth in label_depths]
        if is_coverage:
            yield row_labels + [
                "" if np.isnan(value) else f"{100 * value:.0f}" for value in card.cells.coverage[rows].flat
            ]
        else:
            yield row_labels + [
                format_cell(row, bold) for row, bold in zip(rows.flat, is_best.flat, strict=True)
            ]


def _format_legend(
    card: Card, escape: Callable[[str], str], format_symbol: Callable[[style.Symbol], str]
) -> str:
    if not card.cells.is_compared:
        return ""
    numbers = "the scores" if card.shows_values else "the improvement on the baseline in %"
    entries = []
    for name, symbol in card.cells.symbols.items():
        meaning = name if name in style.INCONCLUSIVE_SYMBOLS else name.replace(" ", " at ") + "%"
        entries.append(f"{format_symbol(symbol)} {escape(meaning)}")
    symbol_legend = "; ".join(entries)
    return f"{escape(f'Numbers are {numbers}.')} {symbol_legend}. {escape(' '.join(card.footnotes))}"


def _list_panel_titles(card: Card, panel: Panel) -> list[str]:
    return [title for title in (panel.heading, panel.caption) if title and title != card.title]


def render_markdown(card: Card) -> str:
    """Render one table for each block of each panel, since a Markdown table has only one header row."""

    def format_cell(row: int, bold: bool) -> str:
        number, symbol = _format_cell_number(card, row), card.cells.symbols.get(card.cells.symbol[row])
        return f"{f'**{number}**' if bold else number} {symbol.character if symbol else ''}".strip()

    escape = escape_markdown
    paragraphs = [
        f"## {escape(card.title)}",
        escape(card.sample_description),
        *map(escape, card.notes),
        *(f"**{escape(line)}**" for line in card.remarks),
    ]
    previous_titles: list[str] = []
    for panel in card.panels:
        if (titles := _list_panel_titles(card, panel)) != previous_titles:
            paragraphs.append(f"### {escape(' — '.join(titles))}")
            previous_titles = titles
        for part in panel.split_panel(len(panel.rows), 1, len(panel.leads)):
            body = list(_iter_table_rows(card, part, escape, format_cell))
            label_count = len(body[0]) - len(part.leads)
            header = [""] * (label_count - 1) + [f"lead, {card.cells.lead_unit}", *part.leads]
            rows = [header, [":--"] * label_count + ["--:"] * len(part.leads), *body]
            paragraphs.append(f"**{escape(', '.join(filter(None, part.blocks[0])))}**")
            paragraphs.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    paragraphs.append(_format_legend(card, escape, lambda symbol: symbol.character))
    return "\n\n".join(paragraphs).rstrip() + "\n"


def render_latex(card: Card) -> str:
    """Render tables that each fit a page, for inclusion in a document."""
    cells, escape = card.cells, _escape_latex

    def format_cell(row: int, bold: bool) -> str:
        number, symbol = escape(_format_cell_number(card, row)), cells.symbols.get(cells.symbol[row])
        fill = (
            ""
            if cells.fill[row] == NO_DATA
            else rf"\cellcolor[HTML]{{{FILL_COLOURS[cells.fill[row]][1:].upper()}}}"
        )
        content = (rf"\textbf{{{number}}}" if bold else number) + (rf"\,{symbol.latex}" if symbol else "")
        return fill + (rf"\textcolor{{white}}{{{content}}}" if cells.is_dark[row] else content)

    legend = _format_legend(card, escape, lambda symbol: symbol.latex)
    lines = [r"% Needs \usepackage[table]{xcolor} and \usepackage{amssymb,booktabs,graphicx}."]
    for panel in card.panels:
        sentences = (
            card.title,
            *_list_panel_titles(card, panel),
            card.sample_description,
            *card.notes,
            *card.remarks,
        )
        caption = ". ".join(sentence.rstrip(".") for sentence in sentences)
        max_blocks = MAX_LATEX_COLUMNS // len(panel.leads)
        for part in panel.split_panel(MAX_LATEX_ROWS, max_blocks, MAX_LATEX_COLUMNS):
            body, lead_count = list(_iter_table_rows(card, part, escape, format_cell)), len(part.leads)
            label_count = len(body[0]) - lead_count * len(part.blocks)
            names = [escape(", ".join(filter(None, block))) for block in part.blocks]
            rows = [
                [""] * label_count + [rf"\multicolumn{{{lead_count}}}{{c}}{{{name}}}" for name in names],
                [rf"\multicolumn{{{label_count}}}{{r}}{{lead, {cells.lead_unit}}}", *part.leads * len(names)],
                *body,
            ]
            row_lines = [" & ".join(row) + r" \\" for row in rows]
            lines += [
                r"\begin{table}[htbp]",
                r"\centering\small\setlength{\tabcolsep}{3pt}",
                rf"\caption{{{escape(caption)}. {legend}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * label_count}{'r' * lead_count * len(names)}}}",
                *[r"\toprule", *row_lines[:2], r"\midrule", *row_lines[2:], r"\bottomrule"],
                *[r"\end{tabular}}", r"\end{table}", ""],
            ]
    return "\n".join(lines)
