package chat

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/lm/tokenizer"
)

func TestAllOfAChatReachesTheTemplate(t *testing.T) {
	const header = "{{ strftime_now('%Y') }} {{ tools }} {{ mood }} {{ messages[0].name }}\n"
	tok := (*tokenizer.Tokenizer)(tokenizertest.Small(t, header+tokenizertest.ChatML))
	template, c := testenv.Must(New(tok)), Chat{
		Messages: []Message{{Role: User, Content: "Tide?", Fields: map[string]json.RawMessage{"name": []byte(`"Ann"`)}}},
		Tools:    []byte("[1]"), Options: map[string]json.RawMessage{"mood": []byte("true")}, Date: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	const want = "1999 [1] True Ann\n<|start|>user\nTide?<|end|>\n"
	if got := testenv.Must(template.Render(c, false)); got != want {
		t.Errorf("it renders %q, want %q", got, want)
	}
	if got := tok.Decode(testenv.Must(template.Prompt(c))); got != want+"<|start|>assistant\n" {
		t.Errorf("the prompt is %q", got)
	}
	if end, _ := tok.EOS(); !slices.Equal(template.Stops(), []int64{end}) {
		t.Errorf("the stops are %v", template.Stops())
	}
	if _, err := New((*tokenizer.Tokenizer)(tokenizertest.Small(t, ""))); !errors.Is(err, ErrNoTemplate) {
		t.Errorf("with no template: %v", err)
	}
}
