package chat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/testenv"
)

const chatsFile = "testdata/chats.jsonl"

func readChats(t *testing.T) (chats []Chat) {
	for line := range bytes.Lines(testenv.Must(os.ReadFile(chatsFile))) {
		var row struct {
			Messages []map[string]json.RawMessage
			Tools    json.RawMessage
		}
		testenv.Check(t, json.Unmarshal(line, &row))
		c := Chat{Tools: row.Tools}
		for _, fields := range row.Messages {
			m := Message{Fields: fields}
			testenv.Check(t, json.Unmarshal(fields["role"], &m.Role))
			testenv.Check(t, json.Unmarshal(fields["content"], &m.Content))
			if delete(fields, "role"); !bytes.Equal(fields["content"], null) {
				delete(fields, "content")
			}
			c.Messages = append(c.Messages, m)
		}
		chats = append(chats, c)
	}
	return chats
}

var controlToken = regexp.MustCompile(`<[|｜][^<>\s]+>|<[a-z_]+\|>|</s>|<(start|end)_of_[a-z]+>|\[/?[A-Z_]+\]`)

// tokenizerFor reads bytes, and takes for special whatever looks so in the template.
func tokenizerFor(t *testing.T, source string) *tokenizer.Tokenizer {
	dir := t.TempDir()
	testenv.Check(t, tokenizer.Bytes().Save(dir))
	special := testenv.Must(json.Marshal(controlToken.FindAllString(source, -1)))
	return testenv.Must(tokenizer.Parse(map[string][]byte{
		"tokenizer.json":        testenv.Must(os.ReadFile(dir + "/tokenizer.json")),
		"tokenizer_config.json": fmt.Appendf(nil, `{"bos_token": "<|bos|>", "eos_token": "<|end|>", "additional_special_tokens": %s}`, special),
		"chat_template.jinja":   []byte(source),
	}))
}

// partsOnly are the templates of models for images, which show only content that is a list of parts.
var partsOnly = regexp.MustCompile(`^(idefics|llava_next|smolvlm)`)

// withTools are templates that must train on every chat.
var withTools = regexp.MustCompile(`^(qwen3|qwen2_5$|deepseek_r1|deepseekv3$)`)

func TestTheTemplatesOfTRL(t *testing.T) {
	testenv.Long(t)
	var templates map[string]struct {
		Source string
		Texts  [][2]*string // of each chat, without a prompt and with one; nil if transformers fails
	}
	testenv.Check(t, json.Unmarshal(testenv.RunPython(t, string(testenv.Must(os.ReadFile("testdata/render.py"))), chatsFile), &templates))
	if len(templates) < 100 {
		t.Fatalf("TRL has %d templates", len(templates))
	}
	chats := readChats(t)
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		tok := tokenizerFor(t, templates[name].Source)
		template := testenv.Must(New(tok))
		for i, c := range chats {
			for k, want := range templates[name].Texts[i] {
				if got, err := template.Render(c, k == 1); (want == nil) != (err != nil) || want != nil && got != *want {
					t.Errorf("%s, chat %d: %v\n got %q\nwant %s", name, i, err, got, testenv.Must(json.Marshal(want)))
				}
			}
			c.Messages = slices.Clone(c.Messages)
			for k := range c.Messages {
				c.Messages[k].Set("content", nil) // the reader of rows makes a null content empty
			}
			encoded, err := template.Encode(c)
			switch {
			case err == nil:
				checkLearned(t, fmt.Sprintf("%s, chat %d", name, i), c, strings.Join(learned(tok, encoded), "\n"), encoded.Notices)
			case withTools.MatchString(name), c.Tools == nil && !partsOnly.MatchString(name):
				t.Errorf("%s, chat %d: %v", name, i, err)
			}
		}
	}
}

// checkLearned wants each answer learned once, unless a notice says otherwise, and nothing of any other message.
func checkLearned(t *testing.T, name string, c Chat, text string, notices []string) {
	told := slices.ContainsFunc(notices, func(notice string) bool {
		return strings.Contains(notice, "content") || strings.Contains(notice, "reasoning")
	})
	if told && strings.HasPrefix(name, "qwen3,") {
		t.Errorf("%s: %q", name, notices)
	}
	for _, m := range c.Messages {
		_, reasoning := m.reasoning()
		for part := range strings.SplitSeq(strings.ReplaceAll(m.Content, ThinkStart, "")+ThinkEnd+reasoning, ThinkEnd) {
			part = strings.TrimSpace(part)
			count := strings.Count(text, part)
			if part != "" && (m.IsAnswer() && count != 1 && !told || !m.IsAnswer() && count > 0) {
				t.Errorf("%s: %q is learned %d times in %q", name, part, count, text)
			}
		}
	}
}
