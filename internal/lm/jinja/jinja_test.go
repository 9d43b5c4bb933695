package jinja

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/testenv"
)

const data = `{"f": 2.0, "big": 12345678901234567890, "n": null, "items": [1e-07, 1e16, 123456789.0, -0.0, true], "s": "it's \"é\"\n\u007f\u0001😀", "B": {}}`

// rendered holds what Python's Jinja writes, with data as d.
var rendered = map[string]string{
	`{{ d.f }} {{ d.big }} {{ d.n }} {{ d.none }}{{ d['items'] }} {{ d.n ~ 1.50 }} {{ d.n|string }}`: `2.0 12345678901234567890 None [1e-07, 1e+16, 123456789.0, -0.0, True] None1.5 None`,

	`{{ [d.s, "it's", (1,), {1: none}] }}`:              `['it\'s "é"\n\x7f\x01😀', "it's", (1,), {1: None}]`,
	`{{ d|tojson(ensure_ascii=true, sort_keys=true) }}`: `{"B": {}, "big": 12345678901234567890, "f": 2.0, "items": [1e-07, 1e+16, 123456789.0, -0.0, true], "n": null, "s": "it's \"\u00e9\"\n\u007f\u0001\ud83d\ude00"}`,

	`{{ {"a": [1, []], 2: "<é>"}|tojson(indent=1) }}{{ [1, {"a": 2}]|tojson(separators=(",", ":")) }}`: "{\n \"a\": [\n  1,\n  []\n ],\n \"2\": \"<é>\"\n}[1,{\"a\":2}]",

	`{{ 7 // -2 }} {{ -7 % 3 }} {{ 4 / 2 }} {{ 2 ** 3 * 2 + 1 }} {{ "ab" * 2 }} {{ 1 < 2 < 2 }} {{ 1 == 1.0 }} {{ 0 or "x" }}`:          `-4 2 2.0 17 abab False True x`,
	`{% set x = 0 %}{% for i in [1, 2] %}{{ x }}{% set x = i %}{% endfor %}{{ x }}`:                                                     `000`,
	`{% for k, v in {"b": 1, "C": 2, "a": 0}|dictsort if v %}{{ k }}{{ loop.revindex }}{{ loop.nextitem }}{% endfor %}`:                 `b2('C', 2)C1`,
	`{% for i in [] %}{% else %}e{% endfor %}{% for i in range(5, 0, -2) %}{% if i == 3 %}{% continue %}{% endif %}{{ i }}{% endfor %}`: `e51`,

	`{{ "a,b,c".split(",", 1) }} {{ "a,b,c".rsplit(",", 1) }} {{ " a  b".split() }} {{ "éa".find("a") }}`:          `['a', 'b,c'] ['a,b', 'c'] ['a', 'b'] 1`,
	`{{ "ab".startswith(("x", "a")) }} {{ "aB cD".capitalize() }} {{ "a-b it's"|title }} {{ "xax".strip("x") }}`:   `True Ab cd A-B It's a`,
	`{{ "{}{{}}{n}".format("{}", n=none) }} {{ "-".join(["a", "b"]) }} {{ "aaa"|replace("a", "b", 2) }}`:           `{}{}None a-b bba`,
	`{{ [1, 2, 3][:999999999999:2] }} {{ "héllo"[1:-1] }} {{ "abc"[999999999999::-2] }} {{ [[1]].0[-1] }}`:         `[1, 3] éll ca 1`,
	`{{ "a\n\nb"|indent(2) }} {{ 2.567|round(2) }} {{ "3.9"|int }} {{ "x"|int(7) }} {{ -2|abs }} {{ [1, 2]|sum }}`: "a\n\n  b 2.57 3 7 2 3",

	`{{ [{"a": "x"}, {"a": "X"}, {}]|selectattr("a", "defined")|map(attribute="a")|unique|map("upper")|join }}`:            `X`,
	`{{ [3, 1, 2]|sort(reverse=true)|reject("eq", 2)|list }} {{ [3, 1]|min }} {{ "t" if []|select }}`:                      `[3, 1] 1 t`,
	`{{ ""|default("a") }}{{ ""|default("b", true) }}{{ x|d("c") }} {{ 4 is divisibleby 2 and true is not sameas false }}`: `bc True`,

	`{% macro m(a, b=a ~ "!") %}{{ b }}{% endmacro %}{% set t|upper %}{{ m("x") }}{{ m(1, **{"b": "y"}) }}{% endset %}{{ t }}`: `X!Y`,
}

func render(source string) (Output, error) {
	t, err := Compile(source)
	if err != nil {
		return Output{}, err
	}
	return t.Render(map[string]Value{"d": testenv.Must(FromJSON([]byte(data)))}, Limits{ValueBytes: 64 << 10})
}

func TestItWritesWhatPythonWrites(t *testing.T) {
	for source, want := range rendered {
		if got, err := render(source); err != nil || got.Text != want {
			t.Errorf("%s:\n got %q, %v\nwant %q", source, got.Text, err, want)
		}
	}
}

const referenceProgram = `
import json, sys, jinja2.sandbox
env = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
env.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
json.dump({source: env.from_string(source).render(d=json.loads(sys.argv[1])) for source in sys.argv[2:]}, sys.stdout)
`

func TestPythonWritesWhatIsExpected(t *testing.T) {
	var got map[string]string
	testenv.Check(t, json.Unmarshal(testenv.RunPython(t, referenceProgram, slices.AppendSeq([]string{data}, maps.Keys(rendered))...), &got))
	for source, want := range rendered {
		if got[source] != want {
			t.Errorf("%s: Python writes %q", source, got[source])
		}
	}
}

func TestGeneratedPartsAreReported(t *testing.T) {
	out := testenv.Must(render(`é{% generation %}ab{% endgeneration %}c{% generation %}d{% endgeneration %}`))
	if !slices.Equal(out.Generated, []Span{{2, 4}, {5, 6}}) {
		t.Error(out)
	}
}

const big = "{% set big = range(4000)|join %}"

var refused = map[string]string{
	`{% include "other.jinja" %}`:         `statement "include"`,
	`{{ raise_exception("no\nsystem") }}`: "no system",
	`{{ d['items'].append(1) }}`:          `undefined "append"`,
	`{% set d.f = 1 %}`:                   "a namespace is needed",
	`{{ "a" + d }}`:                       "applies + to a string and a dictionary",
	`{{ x.y }}`:                           `undefined "x"`,
	`{{ x|tojson }}`:                      "as JSON",
	`{{ d.big + 1 }}`:                     "53 bits",
	`{{ 1 // 0 }}`:                        "by zero",
	`{{ 1 `:                               "not closed",
	`{% if 1 %}`:                          "lacks an endif",
	`{{ 1 2 }}`:                           "should end",
	`{{ x|nonesuch }}`:                    "nonesuch",
	`{{ "{:>9}".format(1) }}`:             "placeholder",
	`{{ "a"[:"9"] }}`:                     "an integer is needed",
	`{{ "a" * 9999999999 }}`:              "too much",
	`{{ range(9999999999) }}`:             "too much",
	`{{ "a\nb"|indent(9999999999) }}`:     "too much",
	`{{ [1]|tojson(indent=9999999999) }}`: "too much",
	big + `{{ big.replace("1", big) }}`:   "too much",
	big + `{{ big|list|join(big) }}`:      "too much",

	"{{ " + strings.Repeat("(", 9999) + strings.Repeat(")", 9999) + " }}":                         "nests",
	`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`:                                             "nests",
	`{% set n = namespace(s="a") %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}`: "too much",
	`{% set a = [1] %}` + strings.Repeat(`{% set a = [a, a, a, a] %}`, 30) + `{{ a }}`:            "too much",
	`{% set a = [1] %}` + strings.Repeat(`{% set a = [a, a, a, a] %}`, 30) + `{{ a == a }}`:       "too much",
	strings.Repeat(`{% for i in range(999) %}`, 5) + strings.Repeat(`{% endfor %}`, 5):            "too much",
}

func TestFaultsAndExcessesAreRefused(t *testing.T) {
	testenv.Unhurried(t)
	for source, want := range refused {
		if _, err := render(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", source, err, want)
		}
	}
}

func FuzzRender(f *testing.F) {
	for source := range rendered {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if out, _ := render(source); len(out.Text) > 64<<10 {
			t.Errorf("it wrote %d bytes", len(out.Text))
		}
	})
}
