package data

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

func TestBadRowsAreSkippedAndCounted(t *testing.T) {
	tok := tokenizertest.Small(t, "{% if messages[0].content == 'no' %}{{ raise_exception('refused') }}{% endif %}"+plain)
	check := func(name, before, bad, after, want string) {
		t.Helper()
		source, line := Memory(name, []byte(before+bad+"\n"+after+bad)), fmt.Sprintf("%s:%d: ", name, strings.Count(before, "\n")+1)
		_, err := prepare(t, source, tok, Options{})
		testenv.WantError(t, err, "--skip-bad-rows")
		corpus, err := prepare(t, source, tok, Options{SkipBadRows: true})
		if err != nil {
			t.Fatalf("%q: %v", bad, err)
		}
		got, notices := brief.Replace(show(corpus, tok)), strings.Join(corpus.Notices(), "\n")
		if got != want || !strings.Contains(notices, "skipped 2 bad rows") || !strings.Contains(notices, line+"skipped: ") {
			t.Errorf("%q: got %q, with the notices %q", bad, got, notices)
		}
	}
	for _, bad := range []string{
		`plain words`, `[1, 2]`, `{}`, `{'text': 'b'}`, `{"body": "b"}`, `{"text": ["b"]}`, "{\"text\": \"caf\xe9\"}",
		`{"text": "b`, `{"text": "b"`, `{"text": "b",`, `{"text":`, `{"messages": [{"role": "user", "content": "q"},`,
		"{\"x\": [\n  {\"text\": \"inner\"}\n ]",
		`{"messages": [{"role": "asistant", "content": "q"}]}`, strings.TrimSpace(talk("", `u:"no"`, `a:"a"`)),
	} {
		check("a.jsonl", `{"text": "1"}`+"\n", bad, `{"text": "2"}`+"\n"+`{"text": "3"}`+"\n", "^1]^2]^3]")
	}
	for _, bad := range []string{"x", "x,y,z", `x,"y" z`, "x,\"caf\xe9\ny\""} {
		check("a.csv", "id,text\n1,a\n", bad, "2,b\n", "^a]^b]")
	}
}

func TestWhatIsNoOneRowsFaultIsNotSkipped(t *testing.T) {
	for _, c := range []struct{ name, template, content, want string }{
		{"a.jsonl", "", `{"prompt": "q", "completion": "a"}` + talk("", `a:"a"`), "no chat template"},
		{"a.jsonl", "{% include 'x' %}", `{"prompt": "q", "completion": "a"}` + talk("", `a:"a"`), "cannot be used"},
		{"a.jsonl", "", `{"body": "a"}`, "a.jsonl:1: no column is named"},
		{"a.json", "", "[{\"text\": \"a\"},\n{\"text\": \"b}, {\"text\": \"c\"}]\n", "not closed"},
		{"a.csv", "", "text,id\na,1\n\"b,2\nc,3\n\"d\",4\n", "a.csv:3: a quoted field goes on"},
		{"a.txt", "", "caf\xe9", "not UTF-8"},
	} {
		_, err := prepare(t, Memory(c.name, []byte(c.content)), tokenizertest.Small(t, c.template), Options{SkipBadRows: true})
		testenv.WantError(t, err, c.want)
	}
}
