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

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/hub/hubtest"
	"github.com/slate/slate/internal/lm/jinja"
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
import json, sys
sys.modules["torch"] = None  # it is slow to import
import transformers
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

func learned(tok *tokenizer.Tokenizer, encoded Encoded) (answers []string) {
	for _, example := range encoded.Examples {
		for _, span := range example.Answers {
			answers = append(answers, tok.Decode(example.IDs[span.Start:span.End]))
		}
	}
	return answers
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
		encoded, err := testenv.Must(New(tok)).Encode(c.chat)
		if got := learned(tok, encoded); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestAnswersThatATemplateLosesAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		tokenizertest.ChatML: "leaves out the tool_calls of message 2",
		"{{ messages[0].content }}!{% if add_generation_prompt %}?{% endif %}": "rewrites or leaves out the answer in message 2",
	} {
		_, err := testenv.Must(New(tokenizertest.Small(t, source))).Encode(toolChat)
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
		encoded := testenv.Must(testenv.Must(New(tokenizertest.Small(t, testTemplate(name)))).Encode(long))
		if answers := len(encoded.Examples[0].Answers); answers != 500 {
			t.Errorf("%s: %d answers", name, answers)
		}
	}
}

func TestTheDateCanBeGiven(t *testing.T) {
	template := testenv.Must(New(tokenizertest.Small(t, `{{ strftime_now("Jan 1: %-d %B %Y, 100%%") }}`)))
	if got := testenv.Must(template.Render(Chat{Date: time.Date(2031, 3, 4, 0, 0, 0, 0, time.UTC)}, false)); got != "Jan 1: 4 March 2031, 100%" {
		t.Error(got)
	}
}

func TestTemplatesAreBounded(t *testing.T) {
	for source, want := range map[string]string{
		`{% for i in range(9999) %}0123456789{% endfor %}`: "too much text",
		strings.Repeat("x", maxTemplateBytes+1):            "over 64 KiB",
	} {
		_, err := testenv.Must(New(tokenizertest.Small(t, source))).Render(chats[0], false)
		testenv.WantError(t, err, want)
	}
}

// Each of these makes few values, and would run for minutes.
func TestSlowTemplatesAreRefused(t *testing.T) {
	for _, body := range []string{`{% if s[5] == "b" %}{% endif %}`, `{% if s|length %}{% endif %}`, `{{ s[9:9] }}`, `{{ s.count("éa") }}`} {
		l := testenv.Must(compile(tokenizer.Bytes(), `{% set s = "é" * 65536 %}{% for i in range(9000) %}{% for j in range(9000) %}`+body+"{% endfor %}{% endfor %}"))
		l.clock.reserve = 0
		_, err := l.render(chats[0], false)
		testenv.WantError(t, err, "it takes too much")
	}
}

func TestRenderingsShareOneReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		c := clock{reserve: fullReserve, ran: func() time.Duration { return time.Since(start) }}
		take := func(d time.Duration, inputBytes int) error {
			_, err := c.run(inputBytes, func() (jinja.Output, error) {
				time.Sleep(d + tick/2)
				return jinja.Output{}, nil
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
		work := func() (jinja.Output, error) {
			time.Sleep(200 * time.Second)
			return jinja.Output{}, nil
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
		template := &Template{tok, map[string]func() (*layout, error){
			config.DefaultTemplate: func() (*layout, error) { return compile(tok, source) },
		}}
		encoded, _ := template.Encode(Chat{Messages: []Message{user("q"), assistant(answer), user("q"), assistant("a")}})
		for _, example := range encoded.Examples {
			done := 0
			for _, span := range example.Answers {
				if span.Start < done || span.End < span.Start || span.End > len(example.IDs) {
					t.Fatalf("the answers %v do not lie in order among %d tokens", example.Answers, len(example.IDs))
				}
				done = span.End
			}
		}
	})
}

func TestAnswersAreFoundWhereTheTokenizerAddsSpaces(t *testing.T) {
	tok := testenv.Must(tokenizer.Parse(map[string][]byte{
		"tokenizer.json": []byte(`{
			"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
			"decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]},
			"model": {"byte_fallback": true, "vocab": {"▁": 0, "q": 1, "a": 2, "▁a": 3, "<0xC3>": 4, "<0xA9>": 5}, "merges": ["▁ a"]}}`),
		"tokenizer_config.json": []byte(`{"eos_token": "</s>"}`),
		"chat_template.jinja":   []byte("{% for m in messages %}{{ m.content }} {{ eos_token if m.role == 'assistant' }}{% endfor %}"),
	}))
	encoded := testenv.Must(testenv.Must(New(tok)).Encode(Chat{Messages: []Message{user("qé"), assistant("aé"), user("é q"), assistant("a")}}))
	if got := learned(tok, encoded); !slices.Equal(got, []string{" aé </s>", " a </s>"}) {
		t.Errorf("got %q", got)
	}
}
