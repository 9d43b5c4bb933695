package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/slate/slate/internal/lm/jinja"
)

// The tags around reasoning that is written in an answer's content.
const (
	ThinkStart = "<think>"
	ThinkEnd   = "</think>"
)

var (
	reasoningFields = []string{"reasoning_content", "thinking", "reasoning", "thought"}
	// bookkeeping are the fields that say nothing about what to learn.
	bookkeeping = []string{"id", "tool_call_id", "content"}
	null        = json.RawMessage("null")
)

func quote(text string) json.RawMessage {
	raw, _ := json.Marshal(text) // a string always encodes
	return raw
}

func (m Message) reasoning() (field, text string) {
	for _, field := range reasoningFields {
		if raw := m.Fields[field]; raw != nil && json.Unmarshal(raw, &text) == nil && strings.TrimSpace(text) != "" {
			return field, text
		}
	}
	return "", ""
}

// adapt spells a chat as the template expects it, and notes what the template has no place for.
func (e *encoder) adapt(c Chat) (Chat, error) {
	c.Messages = slices.Clone(c.Messages)
	if e.refusesSystem && len(c.Messages) > 1 && c.Messages[0].Role == System && c.Messages[1].Role == User {
		e.note("the model's chat template refuses a system message, so that goes before the first user's")
		c.Messages[1].Content = c.Messages[0].Content + "\n\n" + c.Messages[1].Content
		c.Messages = c.Messages[1:]
	}
	for i := range c.Messages {
		m := &c.Messages[i]
		e.Revised = e.Revised || len(m.Fields) > 0 || c.Tools != nil
		e.trimControlTokens(m, i == 0)
		e.adaptReasoning(m)
		if err := e.adaptCalls(m); err != nil {
			return c, fmt.Errorf("the %s of message %d: %w", CallsField, i+1, err)
		}
		for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
			known := slices.Contains(bookkeeping, name) || slices.Contains(e.reasoningFields, name) || name == CallsField || name == "name" && m.Role == Tool
			if !known && !e.reads(name) {
				e.note(fmt.Sprintf("the model's chat template leaves out the field %.40q of a message", name))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Options)) {
		if !strings.Contains(e.source, name) {
			e.note(fmt.Sprintf("the model's chat template has no option %.40q", name))
		}
	}
	return c, nil
}

// reads reports whether the template names a field, in any of the ways to read one.
func (e *encoder) reads(field string) bool {
	return slices.ContainsFunc([]string{"." + field, "'" + field + "'", `"` + field + `"`},
		func(use string) bool { return strings.Contains(e.source, use) })
}

// trimControlTokens removes those that the template would write a second time.
func (e *encoder) trimControlTokens(m *Message, first bool) {
	named, content := e.tok.NamedTokens(), m.Content
	if first && e.writesBOS {
		content = strings.TrimPrefix(content, named["bos_token"])
	}
	for _, end := range []string{named["eos_token"], e.stop} {
		rest, found := strings.CutSuffix(strings.TrimRightFunc(content, unicode.IsSpace), end)
		if found && end != "" && e.closing != "" && m.Role == Assistant {
			content = rest
		}
	}
	e.Revised = e.Revised || content != m.Content
	m.Content = content
}

// adaptReasoning moves reasoning to a field that the template shows or, for a model that knows the tags, into the content.
func (e *encoder) adaptReasoning(m *Message) {
	field, text := m.reasoning()
	if field == "" || slices.Contains(e.reasoningFields, field) {
		return
	}
	m.Set(field, nil)
	switch {
	case len(e.reasoningFields) > 0:
		m.Set(e.reasoningFields[0], quote(text))
	case e.knowsThinking() && !strings.Contains(m.Content, ThinkEnd):
		m.Content = ThinkStart + "\n" + strings.TrimSpace(text) + "\n" + ThinkEnd + "\n\n" + m.Content
	case m.IsAnswer():
		e.note(fmt.Sprintf("the model's chat template leaves out %s: to learn the reasoning, write it in the content", field))
	}
}

func (e *encoder) knowsThinking() bool {
	return strings.Contains(e.source, ThinkEnd) || e.tok.AddedPrefix(ThinkEnd) == len(ThinkEnd)
}

func (e *encoder) adaptCalls(m *Message) error {
	if m.Fields[CallsField] == nil {
		return nil
	}
	if !e.showsCalls && m.CallText != "" {
		e.note("the model's chat template has no place for calls of tools, so they are taken as plain answers")
		m.Content += m.CallText
		m.Set(CallsField, nil)
		return nil
	}
	var calls []json.RawMessage
	if json.Unmarshal(m.Fields[CallsField], &calls) != nil {
		calls = []json.RawMessage{m.Fields[CallsField]}
	}
	adapted := make([]jinja.Value, len(calls))
	for i, raw := range calls {
		call, err := jinja.FromJSON(raw)
		if err == nil {
			adapted[i], err = e.adaptCall(call)
		}
		if err != nil {
			return err
		}
	}
	text, err := jinja.ToJSON(jinja.List(adapted...))
	if m.Set(CallsField, json.RawMessage(text)); e.nullContent {
		m.Set("content", null)
	}
	return err
}

func (e *encoder) adaptCall(v jinja.Value) (jinja.Value, error) {
	call, ok := v.(*jinja.Dict)
	if !ok {
		return nil, errors.New(`a call is not an object: write {"function": {"name": "...", "arguments": {...}}}`)
	}
	function, nested := call.Get("function").(*jinja.Dict)
	if !nested {
		function = call
	}
	arguments, err := e.adaptArguments(function.Get("arguments"))
	function.Set(jinja.String("arguments"), arguments)
	if !nested && e.flatCalls {
		return call, err
	}
	if !nested {
		call = &jinja.Dict{}
		if id := function.Get("id"); id != nil {
			call.Set(jinja.String("id"), id)
		}
	}
	if call.Get("type") == nil && (!nested || e.reads("type")) {
		call.Set(jinja.String("type"), jinja.String("function"))
	}
	call.Set(jinja.String("function"), function)
	return call, err
}

// adaptArguments gives an object, or its JSON to a template that needs a string.
func (e *encoder) adaptArguments(arguments jinja.Value) (jinja.Value, error) {
	text, isText := arguments.(jinja.String)
	switch {
	case arguments == nil || arguments == jinja.None{} || isText && strings.TrimSpace(string(text)) == "":
		arguments = &jinja.Dict{}
	case isText && e.stringArguments:
		return text, nil
	case isText:
		parsed, err := jinja.FromJSON([]byte(text))
		if _, isObject := parsed.(*jinja.Dict); err != nil || !isObject || !json.Valid([]byte(text)) {
			e.note("the arguments of a call are not an object of JSON, so they go to the model's chat template as a string")
			return text, nil //nolint:nilerr // it is noted
		}
		arguments = parsed
	}
	if !e.stringArguments {
		return arguments, nil
	}
	spelled, err := jinja.ToJSON(arguments)
	return jinja.String(spelled), err
}
