"""Model-written chats for property tests, in which each string is a word that occurs once."""

import itertools
import json
from dataclasses import dataclass, field

MARKS = [{"weight": 0}, {"loss": False}, {"train": False}, {"masked": True}]


@dataclass
class Turn:
    role: str
    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # of (id, name, argument)
    answers: tuple = ()  # a tool's: the id and the name of its call
    is_marked: bool = False

    @property
    def words(self):
        """Not the name of a call, which the tool's description and result repeat."""
        strings = [self.content, self.reasoning, *(argument for _, _, argument in self.calls)]
        return [each.split()[0] for each in strings if each]


def draw_chat(rng, *, system=False, reasoning=False, tools=False, marks=False):
    numbers = itertools.count(10)

    def text():
        return f"W{next(numbers)}x" + rng.choice(["", " né 世界.", " a\nb"])

    def answer(calls=()):
        words = text() if not calls or rng.random() < 0.25 else ""
        thought = text() if reasoning and rng.random() < 0.7 else ""
        return Turn("assistant", words, thought, list(calls), (), marks and rng.random() < 0.4)

    turns = [Turn("system", text())] if system else []
    for _ in range(rng.randint(1, 3)):
        turns.append(Turn("user", text()))
        if tools and rng.random() < 0.7:
            count = rng.choice([1, 1, 1, 2])
            calls = [(f"call{next(numbers):05}", "weather", text()[:4]) for _ in range(count)]
            turns.append(answer(calls))
            turns += [Turn("tool", text(), answers=call[:2]) for call in calls]
        turns.append(answer())
    turns[-1].is_marked = False
    return turns


def schema():
    city = {"type": "string", "description": "Its name."}
    parameters = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    return {"name": "weather", "description": "The forecast.", "parameters": parameters}


def as_message(
    turn, *, parts=False, no_content=None, arguments=dict, reasoning="reasoning_content"
):
    """In one of the forms in which data sets and servers write it."""
    content = turn.content
    if turn.reasoning and reasoning == "<think>":
        content = f"<think>\n{turn.reasoning}\n</think>\n\n{content}"
    message = {"role": turn.role, "content": content or no_content}
    if parts or (turn.reasoning and reasoning == "part"):
        message["content"] = [{"type": "text", "text": content}] if content else []
    if turn.reasoning and reasoning == "part":
        message["content"].insert(0, {"type": "thinking", "thinking": turn.reasoning})
    elif turn.reasoning and reasoning != "<think>":
        message[reasoning] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": values}}
            for id_, name, city in turn.calls
            for values in [{"city": city} if arguments is dict else json.dumps({"city": city})]
        ]
    if turn.answers:
        message["tool_call_id"], message["name"] = turn.answers
    return message


def draw_row(rng, turns):
    """The chat as a row of some data set, and the form of its messages."""
    form = {
        "parts": rng.random() < 0.3,
        "no_content": rng.choice([None, ""]),
        "arguments": rng.choice([dict, str]),
        "reasoning": rng.choice(["reasoning_content", "reasoning", "thinking", "part", "<think>"]),
    }
    messages = [
        as_message(turn, **form) | (rng.choice(MARKS) if turn.is_marked else {}) for turn in turns
    ]
    tools = [rng.choice([schema(), {"type": "function", "function": schema()}])]
    tools = tools if any(turn.calls for turn in turns) else []
    return {"messages": messages, "tools": rng.choice([tools, json.dumps(tools)])}
