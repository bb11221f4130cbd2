"""The Jinja renderer against jinja2, in the environment that transformers builds."""

import random
import warnings

import pytest
from template_probe import running_probe
from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "word": " Grüße, 世界 😀\u3000",
    "quoted": 'it\'s "so"\n\t\\ \x7f\u200b<&>',
    "numbers": [3, 1, 2, -7],
    "nothing": None,
    "table": {"b": 1.5, "a": [True, None, {}], "items": "hidden", "É": []},
    "people": [{"name": "bo", "age": 9}, {"name": "Al", "age": 30, "pet": {"kind": "cat"}}],
}


@pytest.fixture(scope="module")
def render(build):
    with running_probe(build) as ask:
        yield lambda sources: [ask({"source": each, "variables": VARIABLES}) for each in sources]


def jinja2_text(source):
    """What jinja2 renders, or None if it raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python remarks on the code that jinja2 generates.
        try:
            return _compile_jinja_template(source).render(**VARIABLES)
        except Exception:
            return None


def assert_all_match(render, sources):
    for source, result in zip(sources, render(sources), strict=True):
        assert result == {"text": jinja2_text(source)}, source


EXPRESSIONS = r"""
1 + 2 * 3 ** 2, -2 ** 2, 2 ** 3 ** 2, 2 ** -1, 7 // -2, -7 % 3, 7.5 // 2, -7.5 % 2, 1 / 4, 1_000
1e16, 1e15, 1e-5, 0.0001, 1.0, -0.0, 0.1 + 0.2, 123456789.125, true + true
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, [1, 2] < [1, 3], (1, 2) == [1, 2], 'a' not in 'bc', not 1 in [1]
0 or '' or 'x', 1 and [], none or none, 'a' if false, 'a' if false else 'b' if true else 'c'
'a' ~ 1 ~ none ~ missing, 'ab' * 2, 2 * [0], [1] + [2], 'a' 'b', (), (1,), {'k': {'j': 1}}
'\x41\u00e9\U0001F600\101\q\'', "}}", '%s of %d%%' % ('x', 2), '{} {0} {k}}}'[3:].format(1, k=2)
word|length, word[3], word[-2], word[8:10], word[::-2], word[99], word[5:1], word|trim, word|list
word.upper(), word.lower(), word.title(), "it's a-b"|title, 'ßA'|capitalize, 'ΟΔΟΣ İ'|lower
word.split(), word.split(none, 1), word.split(','), 'a,b,c'.rsplit(',', 1), ' a b '.rsplit(none, 1)
word.lstrip(), word.rstrip('\u3000😀'), word.find('界'), word.rfind('e'), word.count('ü')
word.replace('ß', 'ss'), 'aé'.replace('', '-'), 'aaa'|replace('a', 1, 2), '-'.join(['a', 'b'])
word.startswith((' G', 'x')), word.endswith('x'), 'ab'.removeprefix('a'), 'ab'.removesuffix('b')
'a\r\nb\n\nc\u2028'.splitlines(), 'a\nb'.splitlines(true), quoted, table, people
quoted|tojson, table|tojson, word|tojson(ensure_ascii=true), {1: 2, none: 3}|tojson
table|tojson(indent=2, sort_keys=true), table|tojson(separators=(',', ':')), [1]|tojson(indent=0)
table['items'], table.items is string, table.items()|list, table.keys()|list, table.values()|first
table.get('z'), table.get('z', 1), table.a.2, table.a[5] is defined, table|items|list, table|length
table|dictsort, {'a': 2, 'b': 1}|dictsort(by='value'), dict(table, b=2), dict([(1, 2)])
missing|length, missing|list, missing is iterable, missing|default('d'), ''|d('e', true), nothing.x
missing|trim, missing == other, 1 in missing, nothing|default(1), missing|items|list
numbers|sort, numbers|sort(reverse=true), numbers|min, numbers|max, numbers|sum, numbers|last
numbers|reverse|list, numbers[1:-1], numbers[::-1], numbers.index(2), numbers.count(1), []|first
numbers|select('odd')|list, numbers|reject('>', 1)|join('+'), 'y' if []|select else 'n'
people|map(attribute='name')|map('upper')|list, people|sort(attribute='name')|first
people|selectattr('pet')|list, people|rejectattr('age', 'in', [9])|join(attribute='name')
people|map(attribute='pet.kind', default='-')|list, ['a', 'A', 'b']|unique|list
' 12 '|int, '1.9'|int, 'x'|int(5), '2.5'|float, nothing|float, -3|abs, 2.675|round(2), 2.5|round
2.1|round(0, 'ceil'), 'a\n\nb'|indent, 'a\n\nb'|indent('>', true, true), '%s!'|format(1)
quoted|e|string ~ '', ('<'|safe + quoted) ~ '', range(3)|list, range(5, 0, -2)|list
1 is number, true is integer, 1.0 is float, table is sequence, 1 is iterable, 6 is divisibleby 3
nothing is none, 0 is false, false is sameas false, 'a' is lower, 'A1' is upper, 1 is not in [2]
strftime_now('%Y %b'), strftime_now is defined, range is callable, table is mapping
strftime_now('%Y%z%Z%:z%%z'), 0x1F, 0o17, 0b1_1, 1_0.5, 'odd' is test, 'map' is filter, 'x' is test
'ff'|int(base=16), '0b11'|int(0, 0), '-1_0'|int, '1__0'|int(7), 'inf'|int, '--1'|float
'1_1.5'|float, 1250|round(-2), 1350.0|round(-2), -4.0|round(-1)
([0.1] * 10)|sum, [1e100, 1.0, -1e100]|sum(start=0.0)
1|filesizeformat, 999|filesizeformat, 123456789|filesizeformat, '2048'|filesizeformat(true)
numbers|batch(3)|list, numbers|batch(3, 'x')|list, numbers|slice(3)|list, numbers|slice(3, 0)|list
(people * 2)|groupby('name'), (people|groupby('pet.kind', '-'))[0].grouper
(['a', 'A']|groupby(0))[0].list, {'pop': 1}.pop, {'pop': 1}['pop'], '{b}'.format_map(table)
(people + [{'name': 'al', 'age': 4}])|sort(attribute='name,age'), numbers.index(2, 1, -1)
table|attr('b') is defined, 'ab'|attr('upper')(), table.get is callable
word|center(15), 'one two three'|truncate(9, leeway=0), 'one two three'|truncate(6, true, '…', 1)
word|wordcount, word|urlencode, {'a b': '/é', 'c': 1}|urlencode, {'a': quoted, 'b': none}|xmlattr
quoted|e|forceescape, (' < '|safe|trim) + '<', ('a b'|safe).split(), ('a'|safe).replace('a', '<')
('-'|safe).join(['<', '>'|safe]), 'a\nb'|safe|indent + '<', '%(a)s %(b)03d'|format(a='x', b=2)
'{a[0]} {b.name!r:>{w}} {0!a} {0:.3}'.format(word, a='xy', b=people[0], w=7)
'%*d|%-*.*f|%c%c|%a|%ld' % (4, 1, 7, 2, 2.5, 233, 'x', word, 3), {}.fromkeys('ab', 0)
'{:.2}|{:.3}|{:.1}|{:.3}|{:08,}|{:09_x}|{:c}'.format(10.0, 10.0, 0.0, 123.0, 1234, 1048575, 233)
dict(*[table], **{'z': 1}), range(*[1, 3])|list, 'a,b'.split(*[','], **{'maxsplit': 0})
numbers is sameas numbers, numbers is sameas [], 1 is sameas 2, namespace(_a=1)._a is defined
""".strip().splitlines()

STATEMENTS = [
    "{% for n in numbers %}{{ loop.index, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for n in numbers if n > 1 %}{{ n }}{{ loop.last }}{% else %}no{% endfor %}",
    "{% set ns = namespace(done=false) %}{% for n in numbers if not ns.done %}{{ n }}"
    "{% set ns.done = n == 1 %}{% endfor %}",
    "{% for n in missing %}x{% else %}no{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n < 0 %}{% break %}{% endif %}"
    "{{ n }}{% endfor %}",
    "{% for n in numbers %}{% break %}{% else %}else{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{{ a }}",
    "{% for p in people %}{% for k in p %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}",
    "{% if true %}{% set x, y = 1, 2 %}{% endif %}{{ x + y }}",
    "{% set ns = namespace(n=0) %}{% for n in numbers %}{% set ns.n = ns.n + n %}{% endfor %}"
    "{{ ns.n }}{{ ns.other }}",
    "{% set x | trim | upper %} a{% set y = 1 %}{{ y }} {% endset %}[{{ x }}{{ y }}]",
    "{% filter upper %}a{{ word }}{% endfilter %}{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}",
    "{% macro f(n, end='.' ~ n) %}{{ n }}{{ f(n - 1, end=end) if n else end }}{% endmacro %}"
    "{{ f(3)|length }}{{ f(2) }}",
    "{% macro f(a) %}{{ a }}{{ late }}{{ n }}{% set late = 2 %}{% endmacro %}{% set late = 1 %}"
    "{% for n in [5] %}{{ f() }}{% endfor %}{{ late }}",
    "{% set g = numbers|select %}{{ g|first }}{{ g|list }}{{ g|list }}",
    "{% generation %}a{% set x = 1 %}{% endgeneration %}{{ x }}",
    "  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb\r\nc\rd\n\n",
    "{% for n in [1] %}{{ word }}{% endfor %}{% set word = 'later' %}{{ word }}",
    "{% macro f() %}{{ word }}{% endmacro %}{{ f() }}{% set word = 'later' %}{{ f() }}",
    "{% for n in [1] %}{{ word }}{% endfor %}{% if true %}{% set word = 1 %}{% endif %}",
    "{% macro f(a) %}<{{ caller(a, b=2) }}>{% endmacro %}{% for n in [5] %}"
    "{% call(a, b, c=n) f(1) %}{{ a, b, c, loop.index }}{% endcall %}{% endfor %}",
    "{% macro f() %}{{ caller() if caller else '-' }}{% endmacro %}{{ f() }}"
    "{% call f() %}{% set x = 1 %}{{ x }}{% endcall %}{{ x }}",
    "{% macro f(a, b=2) %}{{ a, b, varargs, kwargs }}{% endmacro %}{{ f(1) }}{{ f(1, 3, 4, z=5) }}"
    "{{ f(*numbers, **people[0]) }}{{ varargs is defined }}",
    "{% for n in [1, [2, [], [0, 3]], 4] if n != 0 recursive %}{{ loop.depth }}:"
    "{{ loop(n)|upper if n is iterable else n }}{{ ',' if not loop.last }}{% else %}e{% endfor %}",
    "{% for n in [1, 1, 2, 2, 1] %}{{ loop.changed(n) }}{% endfor %}",
    "{% set c = cycler('a', 'b') %}{% set j = joiner('|') %}{% for n in numbers %}{{ j() }}"
    "{{ c.next() }}{{ c.current }}{{ c.reset() if n == 2 }}{% endfor %}",
    "{% for name, members in people|groupby('age') %}{{ name }}{{ members|length }}{% endfor %}",
    "{% set get = table.get %}{% print get('b') %}",
    "{% set a = 'x' + word %}{% set b = a + 'y' + 'z' %}{{ a ~ b ~ a }}{{ a }}",
]


def test_expressions_match_jinja2(render):
    assert_all_match(render, ["{{ " + line + " }}" for line in EXPRESSIONS])


def test_statements_and_scopes_match_jinja2(render):
    assert_all_match(render, STATEMENTS)


def test_random_white_space_is_trimmed_as_in_jinja2(render):
    rng = random.Random(0)

    def piece():
        left, right = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "+"])
        tags = [
            f"{{%{left} set x = 1 {right}%}}",
            f"{{#{left} note {right}#}}",
            f"{{{{{left} 1 {right.strip('+')}}}}}",
        ]
        return rng.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\u00a0", "a"])

    assert_all_match(render, ["".join(piece() for _ in range(10)) for _ in range(600)])


def random_statements(rng, depth):
    name, other = (rng.choice(["word", "nothing", "x"]) for _ in range(2))
    choices = [f"[{{{{ {name} }}}}]", f"{{% set {name} = {rng.choice([other, depth])} %}}"]
    if depth > 0:
        body = "".join(random_statements(rng, depth - 1) for _ in range(3))
        choices += [
            f"{{% if {name} %}}{body}{{% endif %}}",
            f"{{% if {name} %}}{body}{{% else %}}{body}{{% endif %}}",
            f"{{% for {rng.choice([name, 'i'])} in [7, 8] %}}{body}{{% endfor %}}",
            f"{{% with {name} = {other} %}}{body}{{% endwith %}}",
            f"{{% set {name} %}}{body}{{% endset %}}",
            f"{{% macro f{depth}({name}) %}}{body}{{% endmacro %}}{{{{ f{depth}({other}) }}}}",
        ]
    return rng.choice(choices)


def test_random_assignments_are_scoped_as_in_jinja2(render):
    rng = random.Random(2)
    sources = ["".join(random_statements(rng, 2) for _ in range(3)) for _ in range(150)]
    assert_all_match(render, sources)


def random_expression(rng, depth):
    if depth == 0:
        literals = ["0", "1", "2", "-3", "2.5", "true", "none", "''", "'a b'", "[]", "(1, 'a')"]
        return rng.choice([*VARIABLES, *literals, "missing"])
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    operators = "+ - * / // % ~ == != < >= and or in"
    filters = "length string list trim first last tojson upper title int float abs sort join max"
    tests = "defined string number iterable sequence mapping none odd true"
    return rng.choice(
        [
            f"{a} {rng.choice(operators.split())} {b}",
            f"({a} {rng.choice(operators.split())} {b})",
            f"{a}|{rng.choice(filters.split())}",
            f"({a} is {rng.choice(tests.split())})",
            f"({a} if {b} else {c})",
            f"(not {a})",
            f"[{a}, {b}]",
            f"({a})[{b}]",
            f"(word if {a} else numbers)[{rng.randint(-5, 5)}:{b}:{rng.choice([1, -1, 2])}]",
            f"{a}|default({b})",
        ]
    )


def test_random_expressions_match_jinja2_or_fail_with_it(render):
    rng = random.Random(1)
    sources = ["{{ " + random_expression(rng, 3) + " }}" for _ in range(1500)]
    rendered = 0
    for source, result in zip(sources, render(sources), strict=True):
        if (expected := jinja2_text(source)) is not None:
            assert result == {"text": expected}, source
            rendered += 1
        else:
            assert "error" in result, source
    assert rendered > 600


def test_random_formats_match_python(render):
    rng = random.Random(3)

    def spec(*choices):
        return "".join(rng.choice(["", *each.split(",")]) for each in choices)

    sources = []
    for _ in range(300):
        whole = rng.choice([0, 7, -42, 1234567, True])
        real = rng.choice([0.0, -0.5, 2.675, 100.0, 1234567.891, 1e-7, 1e17])
        layout, flags = spec("<,>,^,=,é^,*=", "+, ", "0", "3,12"), spec("-", "+, ", "0", "3,12")
        fields = [
            (f"{{:{layout}{spec('_', 'd,x,X,b,o,e')}}}", whole),
            (f"{{:{layout}{rng.choice(['', ','])}{spec('.0,.1,.3', 'e,E,f,g,G,%')}}}", real),
            (f"{{:{spec('<,>,^,é^', '3,12', '.2', 's')}}}", "né 世"),
        ]
        percents = [
            (f"%{spec('#')}{flags}{spec('.4')}{rng.choice('dioxXsr')}", whole),
            (f"%{flags}{spec('.0,.3')}{rng.choice('deEfgGs')}", real),
        ]
        parts = [f"{text!r}.format({value!r})" for text, value in fields]
        parts += [f"{text!r} % {value!r}" for text, value in percents]
        sources.append("{{ " + ", ".join(parts) + " }}")
    assert_all_match(render, sources)


def test_random_string_methods_match_python(render):
    rng = random.Random(4)
    letters = [*"aaaAb  --\t\n_1²½.", "é", "ß", "ǆ", "ﬁ", "ᾳ", "ŉ", "ª", "三", "Ab", "word"]
    questions = "alnum alpha ascii decimal digit numeric printable space lower upper title"
    plain = [f"is{name}" for name in questions.split()]
    plain += ["upper", "lower", "title", "capitalize", "casefold", "swapcase", "expandtabs"]
    searches = ["find", "rfind", "count", "startswith", "endswith"]

    def text(most):
        return repr("".join(rng.choices(letters, k=rng.randint(0, most))))

    def source():
        bounds = "".join(f", {rng.randint(-6, 6)}" for _ in range(rng.randrange(3)))
        width, options = rng.randint(1, 12), [rng.random() < 0.7 for _ in range(2)]
        calls = [f"{text(2)}.{name}()" for name in rng.sample(plain, 6)]
        calls += [
            f"{text(8)}.{rng.choice(searches)}({text(1)}{bounds})",
            f"{text(8)}.{rng.choice(['partition', 'rpartition'])}({rng.choice(letters)!r})",
            f"{text(4)}.{rng.choice(['center', 'ljust', 'rjust', 'zfill'])}({width})",
            f"{text(30)}|wordwrap({width}, {options[0]}, '|', {options[1]})",
            f"{text(9)}|wordcount",
        ]
        return "{{ " + ", ".join(calls) + " }}"

    assert_all_match(render, [source() for _ in range(300)])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ missing.name }}", '"missing" is undefined'),
        ("{{ 'a' + nothing }}", "found none; expected a string"),
        ("{{ raise_exception('No ' ~ 1) }}", "refuses this chat: No 1"),
        ("{{ numbers.append(1) }}", 'no method "append"'),
        ("{{ word|random }}", 'does not support the filter "random"'),
        ("{{ word|strip }}", 'Jinja has no filter "strip"'),
        ("{{ word.encode() }}", 'does not support the method "encode"'),
        ("{{ numbers|select }}", "does not support printing a generator"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("{% block a %}{% endblock %}", 'does not support the tag "block"'),
        ("{% macro f() %}{% endmacro %}{% call f() %}{% endcall %}", "not take these arguments"),
        ("{% for n in numbers %}{{ loop(n) }}{% endfor %}", '"recursive"'),
        ("{{ '%d' % word }}", "expected a number"),
        ("{{ ''.__class__.__mro__ }}", '"__class__" is undefined'),
        ("{% from 'notes.txt' import a %}", "reads another file"),
        ("{% include 'notes.txt' %}", "reads another file"),
        ("{% if true %}", 'expected "endif"'),
        ("{% for a in b %}{% endif %}", '"endif" does not belong'),
        ("{% break %}", "inside a loop"),
        ("{{ 'open }}", "string is not closed"),
        ("{{ 1 + }}", "expected a value"),
        ("{% for a, b in [[1]] %}{% endfor %}", "1 values to unpack; expected 2"),
    ],
)
def test_an_error_gives_the_template_the_line_and_the_cause(render, source, message):
    [result] = render(["{# one #}\n{{ 2 }}\n" + source])
    assert result["error"].startswith("probe.jinja, line 3: ")
    assert message in result["error"]


def repeatedly(start, change):
    loop = "{% for _ in range(99999) %}{% set ns.x = " + change + " %}{% endfor %}"
    return "{% set ns = namespace(x=" + start + ") %}" + loop


RUNAWAYS = {
    "steps": "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    "grows past": repeatedly("'a'", "ns.x ~ ns.x"),
    "64 MB": "{{ [1] * 10 ** 12 }}",
    "value grows": "{% set s = 'a' * 99999 %}{% for a in range(9999) %}{{ s }}{% endfor %}",
    "value nests": repeatedly("[]", "[ns.x]"),
    "recurses": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "template recurses": "{% for n in [1] recursive %}{{ loop([n]) }}{% endfor %}",
    "nests more": repeatedly("1", "joiner(ns.x)"),
    "past 64": "{{ '{:999999999}'.format(1) }}",
    "a value grows": "{{ []|slice(10 ** 12)|first }}",
    "range has more": "{{ range(10 ** 15) }}",
    "brackets nest": "{{ " + "(" * 9999 + ")" * 9999 + " }}",
    "tags and": "{% if 1 %}" * 9999,
    "expression is more": "{{ 1" + " + 1" * 9999 + " }}",
}


@pytest.mark.parametrize("message", RUNAWAYS)
def test_a_runaway_template_is_stopped(render, message):
    [result] = render([RUNAWAYS[message]])
    assert message in result["error"]
