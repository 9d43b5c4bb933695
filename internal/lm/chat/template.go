// Package chat lays out a chat with a model's Jinja template, as transformers' apply_chat_template
// does, and finds the tokens of the assistant's answers.
//
// A template comes with a model and is not trusted: it can reach nothing but the chat,
// and its time and memory are bounded.
package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/slate/slate/internal/lm/tokenizer"
)

const (
	maxTemplateBytes = 64 << 10
	// maxGrowth times the chat, and a whole template, is the most that is written, since a model must then read it all.
	maxGrowth = 16
)

// ErrNoTemplate says that a model was not made for chats.
var ErrNoTemplate = errors.New("the model has no chat template")

// Assistant is the role of the model's own messages.
const Assistant = "assistant"

// Message is one turn of a chat.
type Message struct {
	Role, Content string
	// Fields are the message's other fields as JSON, such as "tool_calls".
	Fields map[string]json.RawMessage
	// Untrained makes an assistant's message only context, and not an answer to learn.
	Untrained bool
}

// Chat is what a template lays out.
type Chat struct {
	Messages []Message
	Tools    json.RawMessage // the list of tools that the assistant may call, if any
	// Date is today, for templates that show it. If it is zero they show a fixed day,
	// so that the tokens of training data do not change overnight.
	Date time.Time
}

// fixedDate is the day that Llama 3's template shows when it has no clock.
var fixedDate = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

// Template is safe for use by many goroutines.
type Template struct {
	tok      *tokenizer.Tokenizer
	compiled *jinja.Template
	literals jinja.Value
	clock    clock
}

// New compiles the tokenizer's chat template. The error is [ErrNoTemplate] if it has none.
func New(tok *tokenizer.Tokenizer) (*Template, error) {
	if tok.ChatTemplate() == "" {
		return nil, ErrNoTemplate
	}
	t := &Template{tok: tok}
	if err := t.compile(tok.ChatTemplate()); err != nil {
		return nil, fmt.Errorf("the model's chat template cannot be used: %w", err)
	}
	return t, nil
}

// recoverTo turns a panic of the library, on a template that it did not expect, into an error.
func recoverTo(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("%v", fault)
	}
}

func (t *Template) compile(source string) (err error) {
	defer recoverTo(&err)
	if len(source) > maxTemplateBytes {
		return fmt.Errorf("it is over %d KiB", maxTemplateBytes>>10)
	}
	pieces, err := lex(source)
	if err != nil {
		return err
	}
	var g guard
	for _, p := range pieces {
		if err := g.add(p); err != nil {
			return err
		}
	}
	t.clock = clock{reserve: fullReserve, ran: processTime}
	t.literals = jinja.NewList(g.literals)
	t.compiled, err = jinja.Compile(g.out.String())
	return err
}

// Render lays out a chat. With prompt, the text ends by opening the assistant's turn.
func (t *Template) Render(c Chat, prompt bool) (string, error) {
	text, err := t.render(c, prompt)
	if err != nil {
		return "", fmt.Errorf("the model's chat template failed: %w", err)
	}
	return text, nil
}

// Prompt returns the tokens after which the model writes its next answer.
func (t *Template) Prompt(c Chat) ([]int64, error) {
	text, err := t.Render(c, true)
	if err != nil {
		return nil, err
	}
	return t.tok.Append(nil, text) // a template writes its own BOS
}

func (t *Template) render(c Chat, prompt bool) (text string, err error) {
	defer recoverTo(&err)
	vars, err := c.variables()
	if err != nil {
		return "", err
	}
	inputBytes, err := weigh(jinja.NewList([]jinja.Value{vars["messages"], vars["tools"]}), math.MaxInt, 0)
	if err != nil {
		return "", err
	}
	vars["add_generation_prompt"] = jinja.NewBool(prompt)
	vars[literalsName] = t.literals
	for name, text := range t.tok.NamedTokens() {
		vars[name] = jinja.NewString(text)
	}
	if c.Date.IsZero() {
		c.Date = fixedDate
	}
	b := newBudget(inputBytes)
	for name, f := range map[string]function{
		chargeFilter: b.charge, smallFilter: b.small, formatFilter: b.formatArgument, boundFilter: b.bound,
		enterFunction: b.enter, leaveFunction: b.leave,
		toJSONFilter: toJSON, "range": b.numbers, "strftime_now": strftime(c.Date),
	} {
		vars[name] = jinja.NewCallable(name, f)
	}
	defer b.ended.Store(true)
	return t.clock.run(inputBytes, func() (string, error) {
		text, err := t.compiled.RenderValues(vars)
		if len(text) > maxTemplateBytes+maxGrowth*inputBytes {
			return "", errors.New("it writes too much text")
		}
		return text, cmp.Or(err, b.fault)
	})
}

func (c Chat) variables() (map[string]jinja.Value, error) {
	messages := make([]jinja.Value, len(c.Messages))
	for i, m := range c.Messages {
		messages[i] = jinja.NewDict()
		fields := messages[i].AsDict()
		fields.Set("role", jinja.NewString(m.Role))
		fields.Set("content", jinja.NewString(m.Content))
		for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
			value, err := fromJSON(m.Fields[name])
			if err != nil {
				return nil, fmt.Errorf("%s of message %d: %w", name, i+1, err)
			}
			fields.Set(name, value)
		}
	}
	vars := map[string]jinja.Value{"messages": jinja.NewList(messages), "tools": jinja.None(), "documents": jinja.None()}
	if c.Tools != nil {
		tools, err := fromJSON(c.Tools)
		if err != nil {
			return nil, fmt.Errorf("tools: %w", err)
		}
		vars["tools"] = tools
	}
	return vars, nil
}
