package chat

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slate/slate/internal/lm/hub/hubtest"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

func testTemplate(name string) string {
	return string(testenv.Must(os.ReadFile("testdata/" + name + ".jinja")))
}

func user(text string) Message      { return Message{Role: "user", Content: text} }
func assistant(text string) Message { return Message{Role: Assistant, Content: text} }

var toolChat = Chat{
	Tools: json.RawMessage(`[{"name": "add", "about": "a < b & é", "takes": {"z": [1, 2.5, null, true], "a": {}}}]`),
	Messages: []Message{
		user("1+2?"),
		{Role: Assistant, Fields: map[string]json.RawMessage{"tool_calls": []byte(`[{"function": {"name": "add", "arguments": {"y": 2, "x": 1}}}]`)}},
		{Role: "tool", Content: `"3"`},
		assistant("3"),
	},
}

var chats = []Chat{
	{Messages: []Message{user("Hi")}},
	{Messages: []Message{{Role: "system", Content: " Rules \n"}, user("{{ 1 + 1 }} 漢字"), assistant("\n e\u0301 😀\r\n"), user(""), assistant("a</think>\nb")}},
	toolChat,
}

const referenceProgram = `
import json, sys, transformers
results = []
for folder in sys.argv[2:]:
    tok = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    for chat in json.loads(sys.argv[1]):
        messages = [{"role": m["Role"], "content": m["Content"], **(m["Fields"] or {})} for m in chat["Messages"]]
        options = dict(tools=chat["Tools"], today="26 Jul 2024")
        results.append({
            "text": tok.apply_chat_template(messages, tokenize=False, **options),
            "prompt": tok.apply_chat_template(messages, add_generation_prompt=True, return_dict=False, **options),
        })
json.dump(results, sys.stdout)
`

func compareWithTransformers(t *testing.T, dirs ...string) {
	testenv.Long(t)
	var want []struct {
		Text   string
		Prompt []int64
	}
	output := testenv.RunPython(t, referenceProgram, append([]string{string(testenv.Must(json.Marshal(chats)))}, dirs...)...)
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err)
	}
	for d, dir := range dirs {
		template := testenv.Must(New(testenv.Must(tokenizer.Load(dir))))
		for i, c := range chats {
			want := want[d*len(chats)+i]
			if text := testenv.Must(template.Render(c, false)); text != want.Text {
				t.Errorf("template %d, chat %d:\n got %q\nwant %q", d, i, text, want.Text)
			} else if ids := testenv.Must(template.Prompt(c)); !slices.Equal(ids, want.Prompt) {
				t.Errorf("template %d, chat %d:\n got %v\nwant %v", d, i, ids, want.Prompt)
			}
		}
	}
}

func TestTemplatesAgreeWithTransformers(t *testing.T) {
	var dirs []string
	for _, source := range []string{tokenizertest.ChatML, testTemplate("headers"), testTemplate("turns"), testTemplate("syntax")} {
		dirs = append(dirs, t.TempDir())
		if err := tokenizertest.Small(t, source).Save(dirs[len(dirs)-1]); err != nil {
			t.Fatal(err)
		}
	}
	compareWithTransformers(t, dirs...)
}

func TestSmolLM2AgreesWithTransformers(t *testing.T) {
	compareWithTransformers(t, hubtest.Model(t, hubtest.SmolLM2))
}

func TestOnlyAnswersAndTheirEndsAreFound(t *testing.T) {
	const plain = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
	echo := Chat{Messages: []Message{user("assistant"), assistant("assistant"), user("e\u0301e\u0301"), assistant(" the end ")}}
	untrained := Chat{Messages: []Message{user("q"), {Role: Assistant, Content: "no", Untrained: true}, user("q"), assistant("")}}
	for _, c := range []struct {
		source string
		chat   Chat
		want   []string
	}{
		{tokenizertest.ChatML, echo, []string{"assistant<|end|>", " the end <|end|>"}},
		{tokenizertest.ChatML, untrained, []string{"<|end|>"}},
		{testTemplate("headers"), echo, []string{"assistant<|end|>", "the end<|end|>"}},
		{testTemplate("headers"), toolChat, []string{`{"name": "add", "with": {"y": 2, "x": 1}}<|end|>`, "3<|end|>"}},
		{testTemplate("turns"), toolChat, []string{`<call>add{"y": 2, "x": 1}<|end|>`, "3<|end|>"}},
		{plain, Chat{Messages: []Message{user("q"), assistant("the"), user("bye")}}, []string{" the\n"}},
	} {
		tok := tokenizertest.Small(t, c.source)
		ids, spans, err := testenv.Must(New(tok)).Encode(c.chat)
		var got []string
		for _, span := range spans {
			got = append(got, tok.Decode(ids[span.Start:span.End]))
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestAnswersThatATemplateLosesAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		tokenizertest.ChatML:         "leaves out the tool_calls of message 2",
		"{{ messages[-1].content }}": "rewrites or leaves out the answer in message 2",
	} {
		_, _, err := testenv.Must(New(tokenizertest.Small(t, source))).Encode(toolChat)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := New(tokenizer.Bytes()); !errors.Is(err, ErrNoTemplate) {
		t.Errorf("the byte tokenizer gave %v", err)
	}
}

func TestALongChatIsWithinTheBudget(t *testing.T) {
	long := Chat{Messages: slices.Repeat([]Message{user(strings.Repeat("q ", 200)), assistant("a")}, 500)}
	for _, name := range []string{"headers", "turns"} {
		if _, spans, err := testenv.Must(New(tokenizertest.Small(t, testTemplate(name)))).Encode(long); err != nil || len(spans) != 500 {
			t.Errorf("%s: %d answers, %v", name, len(spans), err)
		}
	}
}

func TestTheDateCanBeGiven(t *testing.T) {
	template := testenv.Must(New(tokenizertest.Small(t, `{{ strftime_now("Jan 1: %-d %B %Y, 100%%") }}`)))
	if got := testenv.Must(template.Render(Chat{Date: time.Date(2031, 3, 4, 0, 0, 0, 0, time.UTC)}, false)); got != "Jan 1: 4 March 2031, 100%" {
		t.Error(got)
	}
}

const big = "{% set big = range(5000)|join %}"

var refused = map[string]string{
	`{% include "other.jinja" %}`:                         `statement "include"`,
	`{% import "other.jinja" as o %}`:                     `statement "import"`,
	`{{ raise_exception("no system") }}`:                  "no system",
	`{{ "a" * 9999999999 }}`:                              "operator *",
	`{{ messages.append(messages) }}`:                     "method append",
	`{{ "a"["replace"]("a", "b") }}`:                      "computed function",
	`{% set f = "a".replace %}`:                           "function as a value",
	`{% set _slate_charge = 1 %}`:                         "_slate_charge",
	`{{ 1 `:                                               "not closed",
	`{{ x|nonesuch }}`:                                    "nonesuch",
	`{{ range(9999999999) }}`:                             "too much",
	big + `{% for i in range(99) %}{{ big }}{% endfor %}`: "too much text",
	`{{ "a\nb"|indent(9999999999) }}`:                     "too much",
	big + `{{ big.replace("1", big) }}`:                   "too much",
	big + `{{ big|list|join(big) }}`:                      "too much",
	`{{ 1|tojson(indent=9999999999) }}`:                   "indent",
	`{{ "{0}".format("{1}{1}", "a") }}`:                   "placeholder",
	`{{ messages[:"99999999999":2] }}`:                    "only integers",
	strings.Repeat("x", maxTemplateBytes+1):               "over 64 KiB",

	`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`:                                             "nests",
	`{% set n = namespace() %}{% set n.n = n %}{{ n }}`:                                           "nests",
	`{% set n = namespace(s="a") %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}`: "too much",
	`{% set a = [1] %}` + strings.Repeat(`{% set a = [a, a, a, a] %}`, 30) + `{{ a }}`:            "too much",
	`{{ "aa"` + strings.Repeat(`.replace("a", "aaaa")`, 30) + ` }}`:                               "too much",
	strings.Repeat(`{% for i in range(999) %}`, 5) + strings.Repeat(`{% endfor %}`, 5):            "too much",
}

func TestTemplatesAreBounded(t *testing.T) {
	for source, want := range refused {
		template, err := New(tokenizertest.Small(t, source))
		if err == nil {
			_, err = template.Render(chats[0], false)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", source, err, want)
		}
	}
}

func TestSlicesMayReachFarPastTheEnds(t *testing.T) {
	const source = `{{ [1, 2, 3][:999999999999:2]|join }} {{ "héllo"[1:999999999999] }} {{ "abc"[999999999999::-2][:0] }}{{ "abcd"[1 if true else 2:{"a": -1}["a"]] }} {{ "{0}{1}".format("{}", 1)|length > 0 }}`
	if got := testenv.Must(testenv.Must(New(tokenizertest.Small(t, source))).Render(chats[0], false)); got != "13 éllo bc True" {
		t.Error(got)
	}
}

// Each of these is within the budget of values, and would run for minutes.
func TestSlowTemplatesAreRefused(t *testing.T) {
	const long = `{% set n = namespace(s="é") %}{% for i in range(16) %}{% set n.s = n.s ~ n.s %}{% endfor %}{% set s = n.s %}`
	for _, body := range []string{`{% if s[5] == "b" %}{% endif %}`, `{% if s|length %}{% endif %}`, `{{ s[9:9] }}`, `{{ s.count("éa") }}`} {
		template := testenv.Must(New(tokenizertest.Small(t, long+"{% for i in range(9000) %}{% for j in range(9000) %}"+body+"{% endfor %}{% endfor %}")))
		template.clock.reserve = 0
		if _, err := template.Render(chats[0], false); !errors.Is(err, errTooSlow) {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func TestRenderingsShareOneReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		c := clock{reserve: fullReserve, ran: func() time.Duration { return time.Since(start) }}
		take := func(d time.Duration, inputBytes int) error {
			_, err := c.run(inputBytes, func() (string, error) {
				time.Sleep(d + tick/2)
				return "", nil
			})
			return err
		}
		testenv.Check(t, take(10*time.Second, 5<<20))
		for range 3 {
			testenv.Check(t, take(2*time.Second, 0))
			for range 200 {
				testenv.Check(t, take(0, 0))
			}
		}
		testenv.Check(t, take(2*time.Second, 0))
		testenv.WantError(t, take(2*time.Second, 0), "too much time")
		time.Sleep(time.Minute) // for the work that was given up
	})
}

func TestOnlyTheTimeThatTheProcessRanIsCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		starved := clock{reserve: fullReserve, ran: func() time.Duration { return time.Since(start) / 100 }}
		work := func() (string, error) {
			time.Sleep(200 * time.Second)
			return "", nil
		}
		_, err := starved.run(0, work)
		testenv.Check(t, err)
		_, err = starved.run(0, work)
		testenv.WantError(t, err, "too much time")
		time.Sleep(time.Hour) // for the work that was given up
	})
}

func FuzzTemplate(f *testing.F) {
	for _, source := range []string{tokenizertest.ChatML, testTemplate("headers"), testTemplate("turns"), testTemplate("syntax")} {
		f.Add(source, "an answer")
	}
	tok := tokenizertest.Small(f, "")
	f.Fuzz(func(t *testing.T, source, answer string) {
		template := &Template{tok: tok}
		if template.compile(source) != nil {
			return
		}
		ids, spans, _ := template.Encode(Chat{Messages: []Message{user("q"), assistant(answer), user("q"), assistant("a")}})
		done := 0
		for _, span := range spans {
			if span.Start < done || span.End < span.Start || span.End > len(ids) {
				t.Fatalf("the answers %v do not lie in order among %d tokens", spans, len(ids))
			}
			done = span.End
		}
	})
}
