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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/jinja"
	"github.com/slate/slate/internal/lm/tokenizer"
)

const (
	maxTemplateBytes = 64 << 10
	// maxGrowth times the chat, and a whole template, is the most that is written, since a model must then read it all.
	maxGrowth = 16
	// A value may take baseValueBytes and valueGrowth times the chat, in which a message takes messageBytes beside its text.
	baseValueBytes, valueGrowth, messageBytes = 256 << 10, 4, 64
)

// ErrNoTemplate says that a model was not made for chats.
var ErrNoTemplate = errors.New("the model has no chat template")

var errUnusable = errors.New("the model's chat template cannot be used")

// IsTemplateFault reports whether an error says that the template is missing, broken or slow, which no other chat would mend.
func IsTemplateFault(err error) bool {
	return errors.Is(err, ErrNoTemplate) || errors.Is(err, errUnusable) || errors.Is(err, errTooSlow)
}

// The roles that templates know.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// CallsField is the field of a message that lists its calls of tools.
const CallsField = "tool_calls"

// Message is one turn of a chat.
type Message struct {
	Role, Content string
	// Fields are the message's other fields as JSON, such as [CallsField].
	Fields map[string]json.RawMessage
	// CallText, if not empty, is the content to use in place of the calls if the template cannot show them.
	CallText string
	// Untrained makes an assistant's message only context, and not an answer to learn.
	Untrained bool
}

// IsAnswer reports whether the message counts in the loss.
func (m Message) IsAnswer() bool { return m.Role == Assistant && !m.Untrained }

// IsEmpty reports whether the message has no content, reasoning or calls.
func (m Message) IsEmpty() bool { return len(words(m.Content)) == 0 && !m.isMoreThanContent() }

func (m Message) isMoreThanContent() bool {
	_, reasoning := m.reasoning()
	return m.Fields[CallsField] != nil || reasoning != ""
}

// Set replaces a field, or with nil removes it, and leaves copies of the message alone.
func (m *Message) Set(name string, value json.RawMessage) {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, m.Fields)
	if fields[name] = value; value == nil {
		delete(fields, name)
	}
	m.Fields = fields
}

// Chat is what a template lays out.
type Chat struct {
	Messages []Message
	Tools    json.RawMessage            // the list of tools that the assistant may call, if any
	Options  map[string]json.RawMessage // more variables for the template, such as enable_thinking
	// Date is today, for templates that show it. If it is zero they show a fixed day,
	// so that the tokens of training data do not change overnight.
	Date time.Time
}

// upTo returns the chat's first messages.
func (c Chat) upTo(count int) Chat {
	c.Messages = c.Messages[:count]
	return c
}

// with returns the chat with another message in one place.
func (c Chat) with(i int, m Message) Chat {
	c.Messages = slices.Clone(c.Messages)
	c.Messages[i] = m
	return c
}

// fixedDate is the day that Llama 3's template shows when it has no clock.
var fixedDate = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

// Template is all the chat templates of a model. It is safe for use by many goroutines.
type Template struct {
	tok *tokenizer.Tokenizer
	// Each is compiled when a chat first needs it, so that a fault in another does no harm.
	layouts map[string]func() (*layout, error)
}

// layout is one template.
type layout struct {
	tok      *tokenizer.Tokenizer
	source   string
	compiled *jinja.Template
	clock    clock
	habits   func() (habits, error)
}

// New returns the tokenizer's chat templates. The error is [ErrNoTemplate] if it has none.
func New(tok *tokenizer.Tokenizer) (*Template, error) {
	t := &Template{tok, map[string]func() (*layout, error){}}
	for name, source := range tok.ChatTemplates() {
		t.layouts[name] = sync.OnceValues(func() (*layout, error) { return compile(tok, source) })
	}
	if len(t.layouts) == 0 {
		return nil, ErrNoTemplate
	}
	return t, nil
}

func compile(tok *tokenizer.Tokenizer, source string) (l *layout, err error) {
	l = &layout{tok: tok, source: source, clock: clock{reserve: fullReserve, ran: processTime}}
	l.habits = sync.OnceValues(l.findHabits)
	if len(source) > maxTemplateBytes {
		err = fmt.Errorf("it is over %d KiB", maxTemplateBytes>>10)
	} else {
		l.compiled, err = jinja.Compile(source)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnusable, err)
	}
	return l, nil
}

// layoutOf chooses as transformers does.
func (t *Template) layoutOf(c Chat) (*layout, error) {
	if forTools := t.layouts[config.ToolTemplate]; forTools != nil && c.Tools != nil {
		return forTools()
	}
	if usual := t.layouts[config.DefaultTemplate]; usual != nil {
		return usual()
	}
	return nil, fmt.Errorf("none of the model's chat templates %.40q is named %q: copy the one to use to chat_template.jinja",
		slices.Sorted(maps.Keys(t.layouts)), config.DefaultTemplate)
}

// Render lays out a chat. With prompt, the text ends by opening the assistant's turn.
func (t *Template) Render(c Chat, prompt bool) (string, error) {
	l, err := t.layoutOf(c)
	if err != nil {
		return "", err
	}
	out, err := l.render(c, prompt)
	return out.Text, err
}

// Prompt returns the tokens after which the model writes its next answer.
func (t *Template) Prompt(c Chat) ([]int64, error) {
	text, err := t.Render(c, true)
	if err != nil {
		return nil, err
	}
	return t.tok.Append(nil, text) // a template writes its own BOS
}

func (l *layout) render(c Chat, prompt bool) (out jinja.Output, err error) {
	vars, size, err := c.variables(l.tok.NamedTokens())
	if err != nil {
		return out, err
	}
	vars["add_generation_prompt"] = jinja.Bool(prompt)
	limits := jinja.Limits{ValueBytes: baseValueBytes + valueGrowth*size, Stop: new(atomic.Bool)}
	defer limits.Stop.Store(true)
	out, err = l.clock.run(size, func() (jinja.Output, error) { return l.compiled.Render(vars, limits) })
	if len(out.Text) > maxTemplateBytes+maxGrowth*size {
		err = errors.New("it writes too much text")
	}
	if err != nil {
		return jinja.Output{}, fmt.Errorf("the model's chat template failed: %w", err)
	}
	return out, nil
}

// variables also returns about how many bytes the chat has.
func (c Chat) variables(tokens map[string]string) (vars map[string]jinja.Value, size int, err error) {
	parse := func(name string, raw json.RawMessage) jinja.Value {
		size += valueGrowth * len(raw) // a short value of JSON takes much more than its text
		v, fault := jinja.FromJSON(raw)
		if fault != nil && err == nil {
			err = fmt.Errorf("%.40q is not valid JSON: %w", name, fault)
		}
		return v
	}
	vars = map[string]jinja.Value{"tools": jinja.None{}, "documents": jinja.None{}, "strftime_now": jinja.Strftime(cmp.Or(c.Date, fixedDate))}
	for name, text := range tokens {
		vars[name] = jinja.String(text)
	}
	for name, raw := range c.Options {
		vars[name] = parse(name, raw)
	}
	if c.Tools != nil {
		vars["tools"] = parse("tools", c.Tools)
	}
	messages := make([]jinja.Value, len(c.Messages))
	for i, m := range c.Messages {
		fields := &jinja.Dict{}
		fields.Set(jinja.String("role"), jinja.String(m.Role))
		fields.Set(jinja.String("content"), jinja.String(m.Content))
		for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
			fields.Set(jinja.String(name), parse(name, m.Fields[name]))
		}
		// As in transformers, reasoning also goes under the two names that most templates read.
		if field, text := m.reasoning(); field != "" {
			if fields.Get("thinking") == nil {
				fields.Set(jinja.String("thinking"), jinja.String(text))
			}
			fields.Set(jinja.String("reasoning_content"), jinja.String(text))
		}
		messages[i] = fields
		size += messageBytes + len(m.Content)
	}
	vars["messages"] = jinja.List(messages...)
	return vars, size, err
}
