// Package chat lays out a conversation with a model's chat template, as transformers' apply_chat_template does.
//
// A template is Jinja that comes with a model, and is not trusted: it can reach nothing but the chat, and its time and memory are bounded.
package chat

import (
	"encoding/json"
	"time"

	"github.com/slate/slate/internal/lm/chat"
	inner "github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/lm/tokenizer"
)

// The roles that templates know.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// Message is one turn of a chat.
type Message struct {
	Role, Content string
	// Fields are the message's other fields, such as "tool_calls" or "reasoning_content".
	Fields map[string]json.RawMessage
}

// Chat is what a template lays out.
type Chat struct {
	Messages []Message
	Tools    json.RawMessage            // the list of tools that the assistant may call, if any
	Options  map[string]json.RawMessage // more variables for the template, such as "enable_thinking"
	Date     time.Time                  // for templates that show one; if it is zero they show today
}

func (c Chat) inner() chat.Chat {
	whole := chat.Chat{Tools: c.Tools, Options: c.Options, Date: c.Date}
	if c.Date.IsZero() {
		whole.Date = time.Now()
	}
	for _, m := range c.Messages {
		whole.Messages = append(whole.Messages, chat.Message{Role: m.Role, Content: m.Content, Fields: m.Fields})
	}
	return whole
}

// ErrNoTemplate says that a model was not made for chats.
var ErrNoTemplate = chat.ErrNoTemplate

// Template is a model's chat template. If the model has one named "tool_use", that serves chats with tools.
// It comes from [New], and is safe for use by many goroutines.
type Template chat.Template

func (t *Template) inner() *chat.Template { return (*chat.Template)(t) }

// New returns the template that came with a tokenizer, or [ErrNoTemplate].
func New(tok *tokenizer.Tokenizer) (*Template, error) {
	t, err := chat.New((*inner.Tokenizer)(tok))
	return (*Template)(t), err
}

// Render returns the text of a chat. With prompt, it ends by opening the assistant's turn.
func (t *Template) Render(c Chat, prompt bool) (string, error) {
	return t.inner().Render(c.inner(), prompt)
}

// Prompt returns the tokens after which the model writes its next answer.
func (t *Template) Prompt(c Chat) ([]int64, error) { return t.inner().Prompt(c.inner()) }

// Stops returns the tokens with which the template ends an answer.
func (t *Template) Stops() []int64 { return t.inner().Stops() }
