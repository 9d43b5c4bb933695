package chat

import (
	"errors"
	"strings"

	"github.com/slate/slate/internal/lm/tokenizer"
)

// ForBaseModel returns the source of a plain ChatML template. A turn ends with the EOS where <|im_end|> is no token, so that the model can stop.
func ForBaseModel(tok *tokenizer.Tokenizer) string {
	start, end := "", "<|im_end|>"
	if prefix, _ := tok.Affixes(); len(prefix) > 0 {
		start = "{{ bos_token }}"
	}
	if _, ok := tok.EOS(); ok && tok.AddedPrefix(end) < len(end) {
		end = "{{ eos_token }}"
	}
	return start + `{% for message in messages %}<|im_start|>{{ message['role'] + '\n' + message['content'] }}` + end + `{{ '\n' }}{% endfor %}` +
		`{% if add_generation_prompt %}<|im_start|>{{ 'assistant\n' }}{% endif %}`
}

// Check finds out whether the tokenizer's template can lay out the simplest chat.
func Check(tok *tokenizer.Tokenizer) error {
	t, err := New(tok)
	if err != nil {
		return err
	}
	text, err := t.Render(Chat{Messages: []Message{{Role: User, Content: "q"}, {Role: Assistant, Content: probe}}}, false)
	if err == nil && !strings.Contains(text, probe) {
		return errors.New("it does not show the answer of a chat, so it is no chat template")
	}
	return err
}
