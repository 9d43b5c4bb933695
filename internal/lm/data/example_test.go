package data

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

// turns writes a template that shows an answer as body says.
func turns(body, opening string) string {
	return "{% for m in messages %}{{ '<|start|>' + m.role[0] + ':' }}{% if m.role == 'assistant' %}" + body +
		"{% else %}{{ m.content }}{% endif %}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>a:" + opening + "{% endif %}"
}

const showCalls = "{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments|tojson }}{% endfor %}"

var (
	plain     = turns("{{ m.content }}", "")
	withCalls = turns("{{ m.content }}"+showCalls, "")
	// These treat reasoning, and calls, as the templates of DeepSeek-R1 and of Qwen3 do.
	cutting = turns("{% if m.content is none %}{% for c in m.tool_calls %}{{ c.function.name + c.function.arguments }}{% endfor %}"+
		"{% else %}{{ m.content.split('</think>')[-1] }}{% endif %}", "<think>\n")
	forgetting = turns("{% if loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"+showCalls, "")
)

// talk writes a row of messages, each a role's first letter, a colon, and the rest of an object after "content":.
func talk(more string, messages ...string) string {
	for i, m := range messages {
		role := map[byte]string{'s': "system", 'u': "user", 'a': "assistant", 't': "observation", 'c': "function_call"}[m[0]]
		messages[i] = `{"role": "` + role + `", "content": ` + m[2:] + "}"
	}
	return "{" + more + `"messages": [` + strings.Join(messages, ", ") + "]}\n"
}

// brief shortens the special tokens of a shown corpus.
var brief = strings.NewReplacer("<|start|>", "[", "<|end|>", "]", "<|bos|>", "^")

func TestWhatARowSaysIsHonouredOrNamed(t *testing.T) {
	const q, a, call = `u:"q"`, `a:"a"`, `"tool_calls": [{"function": {"name": "f", "arguments": "{\"x\":2.0}"}}]`
	type expectation struct{ template, rows, want, notice string }
	cases := []expectation{
		{"", `{"text": "<|bos|>a<|end|>\n"}`, "^a]", ""},
		{"", `{"prompt": "<|bos|>q", "completion": "a<|end|> \n"}`, "«^q»a]", ""},
		{"{{ bos_token }}" + plain, talk("", `u:"<|bos|>q"`, `a:"a<|end|>\n"`), "«^[u:q][a:»a]", ""},

		{plain, talk(`"System": "s", `, q, a), "«[s:s][u:q][a:»a]", ""},
		{plain, talk(`"system": "x", `, `s:"s"`, q, a), "«[s:s][u:q][a:»a]", "of its own"},
		{plain, `{"system_prompt": "s", "question": "q", "response": "a", "history": [["p", "b"]]}`, "«[s:s][u:p][a:»b]«[u:q][a:»a]", "as chats"},
		{plain, `{"system": "", "instruction": "q", "input": "", "output": "a"}`, "«[u:q][a:»a]", "as chats"},
		{plain, `{"system": "s", "prompt": "<|start|>q", "completion": "a"}`, "«^[q»a]", "laid out already"},
		{"", `{"system": "s", "history": [["p", "b"]], "prompt": "q", "completion": "a"}`, "«^s\np\nb\nq»a]", "plain lines"},
		{"", `{"system": "s", "text": "a"}`, "^a]", `"system" is ignored`},
		{"{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + plain, talk("", `s:"s"`, q, a), "«[u:s\n\nq][a:»a]", "refuses a system"},
		{"{% set messages = messages|rejectattr('role', 'eq', 'system') %}" + plain, talk("", `s:"rules"`, q, a), "«[u:q][a:»a]", `role "system"`},
		{"{{ tone }}" + plain, talk(`"chat_template_kwargs": {"tone": 1}, `, q, a), "«1[u:q][a:»a]", ""},

		{plain, talk("", q, `a:"a", "weight": 0.5`), "«[u:q][a:»a]", "same weight"},
		{plain, talk("", q, `a:"a", "train_detail": [1]`), "«[u:q][a:»a]", `field "train_detail"`},
		{plain, talk("", `u:"q", "train": true`, a), "«[u:q][a:»a]", "only answers"},
		{plain, talk(`"label": false, `, q, `a:"b"`) + talk(`"label": true, `, q, a), "«[u:q][a:»a]", `1: left out a row whose "label"`},
		{"", `{"prompt": "q", "completion": "b", "label": 0}{"prompt": "q", "completion": "a", "label": 1}`, "«^q»a]", "rejects"},
		{"", `{"question": "q", "answer": "a", "label": 0}`, "«^q\n»a]", "a class"},
		{plain, talk("", q, `a:" "`) + talk("", q, `a:""`, q, a), "«[u:q][a:][u:q][a:»a]", "empty answer"},
		{"", `{"prompt": null, "completion": "a"}`, "«^»a]", "prompt is empty"},

		{plain, talk("", q, `a:"a", "reasoning_content": "r"`), "«[u:q][a:»a]", "leaves out reasoning_content"},
		{cutting, talk("", q, `a:"<think>r</think>a"`), "«[u:q][a:»<think>r</think>a]", ""},
		{cutting, talk("", q, `a:"r</think>a"`), "«[u:q][a:<think>\n»r</think>a]", ""},
		{cutting, talk("", q, `a:"a", "reasoning": "r"`), "«[u:q][a:<think>\n»r\n</think>\n\na]", ""},
		{cutting, talk("", q, `a:"<think>r</think>", `+call), `«[u:q][a:»<think>r</think>f{"x":2.0}]`, ""},
		{turns("{{ m.content.split('[/T]')[-1] }}", ""), talk("", q, `a:"[T]r[/T]a"`), "«[u:q][a:»[T]r[/T]a]", ""},
		{
			forgetting, talk("", q, `a:"a", "thinking": "r"`, q, `a:"b", "thinking": "s"`),
			"«[u:q][a:»<think>r</think>a]«[u:q][a:a][u:q][a:»<think>s</think>b]", "several examples",
		},
		{forgetting, talk("", q, "a:null, "+call, `t:{"y": 3}`, a), `«[u:q][a:»f{"x": 2.0}]«[t:{"y": 3}][a:»<think></think>a]`, ""},

		{withCalls, talk("", q, a, `c:"{\"name\": \"f\"}"`, `t:"3"`, a), "«[u:q][a:»af{}]«[t:3][a:»a]", ""},
		{withCalls, talk("", q, `a:null, "function_call": {"name": "f", "arguments": "x="}`), `«[u:q][a:»f"x="]`, "arguments"},
		{plain, talk("", q, `c:"{\"name\":\"f\"}"`), `«[u:q][a:»{"name":"f"}]`, "plain answers"},
		{plain, talk(`"tools": [{}], `, q, a), "«[u:q][a:»a]", "the row's tools"},

		{turns("{{ m.content }}!", ""), talk("", q, a, q, a), "«[u:q][a:»a!]«[u:q][a:»a!]", ""},
		{turns("{{ m.content[:2] }}{% generation %}{{ m.content[2:] }}{% endgeneration %}", ""), talk("", q, `a:"abc"`), "«[u:q][a:ab»c]", "generation"},
		{"{% for m in messages %}{{ m.content }}{% endfor %}", talk("", q, a), "«q»a", "to stop"},
	}
	for _, mark := range []string{`"train": false`, `"Training": "False"`, `"weight": 0.0`, `"loss": false`, `"loss_mask": 0`, `"masked": true`} {
		cases = append(cases, expectation{plain, talk("", q, `a:"b", `+mark, q, a), "«[u:q][a:b][u:q][a:»a]", ""})
	}
	for _, c := range cases {
		tok := tokenizertest.Small(t, c.template)
		corpus, err := prepare(t, Memory("a.jsonl", []byte(c.rows)), tok, Options{})
		if err != nil {
			t.Errorf("%s: %v", c.rows, err)
			continue
		}
		got, notices := brief.Replace(show(corpus, tok)), strings.Join(corpus.Notices(), "\n")
		if got != c.want || !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s:\n got %q, with %q\nwant %q, with %q", c.rows, got, notices, c.want, c.notice)
		}
	}
}

func TestDataWithNothingLeftSaysWhy(t *testing.T) {
	_, err := prepare(t, Memory("a.jsonl", []byte(talk("", `u:"q"`, `a:""`))), tokenizertest.Small(t, plain), Options{})
	testenv.WantError(t, err, "a.jsonl:1: an empty answer is left out")
}

func TestOnlyChatsHaveStops(t *testing.T) {
	tok := tokenizertest.Small(t, strings.Replace(plain, "<|end|>", "\n<|bos|>", 1))
	bos, _ := tok.BOS()
	for rows, want := range map[string][]int64{talk("", `u:"q"`, `a:"a"`): {bos}, `{"text": "a"}`: nil} {
		if got := testenv.Must(prepare(t, Memory("a.jsonl", []byte(rows)), tok, Options{})).Stops(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", rows, got, want)
		}
	}
}

func TestACorrectionIsToldFromOtherData(t *testing.T) {
	tok := tokenizertest.Small(t, plain)
	of := func(rows string) *Corpus {
		return testenv.Must(prepare(t, Memory("a.jsonl", []byte(rows)), tok, Options{}))
	}
	corrected, usual := of(talk(`"system": "s", `, `u:"q"`, `a:"a"`)), of(talk("", `u:"q"`, `a:"a"`))
	if !usual.Revises("old", usual.Source()) || corrected.Revises("old", usual.Source()) {
		t.Error("the source must decide where it is known")
	}
	if usual.Revises("old", "") || !corrected.Revises("old", "") {
		t.Error("without a source, the kinds of rows must decide")
	}
	// The first release left the column out, and so cached the usual tokens.
	testenv.Check(t, os.Link(usual.file.Name(), filepath.Join(testenv.Must(cacheDir()), corrected.firstKey+tokensExtension)))
	if corrected.Revises("old", "") || !corrected.Revises(usual.Fingerprint(), "") {
		t.Error("the first release's cache must decide where it is there")
	}
}

func TestPromptsAreLaidOutAsChatsOnRequest(t *testing.T) {
	tok := tokenizertest.Small(t, plain)
	for rows, want := range map[string]string{
		`{"prompt": "q", "completion": "a"}`:                "«[u:q][a:»a]",
		`{"instruction": "i", "input": "x", "output": "a"}`: "«[u:i\nx][a:»a]",
		`{"prompt": "<|start|>q", "completion": "a"}`:       "«^[q»a]",
	} {
		if got := brief.Replace(show(testenv.Must(prepare(t, Memory("a.jsonl", []byte(rows)), tok, Options{Chat: true})), tok)); got != want {
			t.Errorf("%s: got %q, want %q", rows, got, want)
		}
	}
	_, err := prepare(t, Memory("a.csv", []byte("prompt,completion\nq,a")), tokenizertest.Small(t, ""), Options{Chat: true})
	testenv.WantError(t, err, "--chat-template")
}
