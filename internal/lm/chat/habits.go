package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/config"
)

// habits are what a template does with the parts of a chat that have no one spelling. They are found by rendering small chats.
type habits struct {
	closing string // what follows the last answer, up to the end of the token that ends its turn; empty if none does
	stop    string // that token, or else the one that follows an answer when the chat goes on

	refusesSystem   bool
	writesBOS       bool
	reasoningFields []string // that it shows

	showsCalls      bool
	flatCalls       bool // it reads a name and arguments that are not within "function"
	stringArguments bool // it needs them as a string of JSON
	nullContent     bool // it shows calls only if the content is null
}

// probe is a word that is in no template.
const probe = "zqxprobe"

// prober renders chats that a template may refuse.
type prober struct {
	*layout
	err error // running out of time, which says nothing about a habit
}

// show returns the text of a question and some more messages, or "" if the template refuses them.
func (p *prober) show(tools string, messages ...Message) string {
	c := Chat{Messages: messages}
	if tools != "" {
		c.Tools = json.RawMessage(tools)
	}
	if p.err != nil {
		return ""
	}
	out, err := p.render(c, false)
	if errors.Is(err, errTooSlow) {
		p.err = err
	}
	return out.Text
}

func (l *layout) findHabits() (h habits, err error) {
	p := &prober{layout: l}
	question, answer, tools := Message{Role: User, Content: "q"}, Message{Role: Assistant, Content: probe}, ""
	plain := p.show(tools, question, answer)
	if plain == "" { // a template for tools may need some
		tools = probeTools
		plain = p.show(tools, question, answer)
	}
	_, after, _ := strings.Cut(plain, probe)
	if h.closing, h.stop = l.firstControlToken(after); h.stop == "" {
		_, after, _ = strings.Cut(p.show(tools, question, answer, question), probe)
		after = strings.TrimSpace(after)
		h.stop = after[:l.tok.AddedPrefix(after)]
	}
	bos := l.tok.NamedTokens()["bos_token"]
	h.writesBOS = bos != "" && strings.HasPrefix(plain, bos)
	h.refusesSystem = plain != "" && p.show(tools, Message{Role: System, Content: "s"}, question, answer) == ""
	for _, name := range reasoningFields {
		thought := Message{Role: Assistant, Content: "a"}
		if thought.Set(name, quote(probe)); strings.Contains(p.show(tools, question, thought), probe) {
			h.reasoningFields = append(h.reasoningFields, name)
		}
	}
	p.findCallHabits(&h, question)
	return h, p.err
}

// firstControlToken returns a text up to the end of its first special token, and that token.
// Failing that, an added token that starts the text will do.
func (l *layout) firstControlToken(text string) (through, token string) {
	ids, _ := l.tok.Append(nil, text) // a fault shows again when a chat is tokenized
	if i := slices.IndexFunc(ids, l.tok.IsSpecial); i >= 0 {
		token = l.tok.Decode(ids[i : i+1])
	} else {
		trimmed := strings.TrimSpace(text)
		token = trimmed[:l.tok.AddedPrefix(trimmed)]
	}
	before, _, found := strings.Cut(text, token)
	if token == "" || !found {
		return "", ""
	}
	return before + token, token
}

const (
	probeTools = `[{"type": "function", "function": {"name": "f", "description": "d", "parameters":
		{"type": "object", "properties": {"k": {"type": "string", "description": "d"}}, "required": ["k"]}}}]`
	probeArguments = `{"k": "` + probe + `"}`
	nestedCall     = `[{"id": "123456789", "type": "function", "function": {"name": "f", "arguments": %s}}]`
	flatCall       = `[{"id": "123456789", "name": "f", "arguments": %s}]`
)

func (p *prober) findCallHabits(h *habits, question Message) {
	show := func(form string, arguments []byte) string {
		m := Message{Role: Assistant}
		if m.Set(CallsField, fmt.Appendf(nil, form, arguments)); h.nullContent {
			m.Set("content", null)
		}
		return p.show(probeTools, question, m)
	}
	for _, h.nullContent = range []bool{false, true} {
		arguments := []byte(probeArguments)
		text := show(nestedCall, arguments)
		// A template that prints the object as Python spells it was written for strings.
		if !strings.Contains(text, probe) || strings.Contains(text, "{'k'") {
			h.stringArguments = strings.Contains(show(nestedCall, quote(probeArguments)), probeArguments)
		}
		if h.stringArguments {
			arguments = quote(probeArguments)
		}
		h.flatCalls = strings.Contains(show(flatCall, arguments), probe)
		if h.showsCalls = h.stringArguments || h.flatCalls || strings.Contains(text, probe); h.showsCalls {
			return
		}
	}
	h.nullContent = false
}

// Stops returns the tokens with which the templates that can be chosen end an answer. A base model does not know them as stops.
func (t *Template) Stops() (stops []int64) {
	for _, name := range []string{config.DefaultTemplate, config.ToolTemplate} {
		if t.layouts[name] == nil {
			continue
		}
		// A template that fails here has laid out no chat.
		if l, err := t.layouts[name](); err == nil {
			h, _ := l.habits()
			if ids, _ := t.tok.Append(nil, h.stop); len(ids) == 1 && !slices.Contains(stops, ids[0]) {
				stops = append(stops, ids[0])
			}
		}
	}
	return stops
}
