"""What `weft.data` returns."""

import html
from collections.abc import Iterable, Sequence

TARGET_STYLE = "background: #2a9d5840; color: inherit; border-radius: 2px"


class Examples(list[dict[str, list[int]]]):
    """Each example's `input_ids` and `labels`. A notebook shows the first few as text."""

    def __init__(
        self, examples: Iterable[dict[str, list[int]]], shown: Sequence[tuple[str, list[str]]] = ()
    ) -> None:
        """`shown` has captions and parts of text, of which every second is made of targets."""
        super().__init__(examples)
        self._shown = shown

    def _repr_html_(self) -> str:
        page = (
            f"<p>The first of {len(self):,} examples, with the "
            f'<mark style="{TARGET_STYLE}">targets</mark> highlighted:</p>'
        )
        for caption, parts in self._shown:
            text = "".join(
                f'<mark style="{TARGET_STYLE}">{html.escape(part)}</mark>'
                if index % 2
                else html.escape(part)
                for index, part in enumerate(parts)
            )
            page += f"<p><b>{html.escape(caption)}</b></p>"
            page += f'<pre style="white-space: pre-wrap">{text}</pre>'
        return page

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """A notebook would otherwise store every token id as the plain text."""
        return {"text/html": self._repr_html_(), "text/plain": f"{len(self):,} examples"}
