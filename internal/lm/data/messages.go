package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/chat"
)

// callRole is that of a message whose content is calls of tools. It becomes the assistant's.
const callRole = "call"

// roles maps the names in use, ShareGPT's among them, to those that templates know.
var roles = map[string]string{
	"system": chat.System, "developer": chat.System, "user": chat.User, "human": chat.User,
	"assistant": chat.Assistant, "gpt": chat.Assistant, "model": chat.Assistant, "bot": chat.Assistant,
	"tool": chat.Tool, "ipython": chat.Tool, "function": chat.Tool, "observation": chat.Tool,
	"functionresponse": chat.Tool, "toolresponse": chat.Tool, "toolresult": chat.Tool,
	"functioncall": callRole, "toolcall": callRole,
}

// holdsMessages also knows a chat that is written as JSON inside a string, as in CSV.
func (c cell) holdsMessages() bool {
	if !strings.HasPrefix(strings.TrimSpace(c.text), "[") {
		return false
	}
	if c.nested {
		return strings.HasPrefix(strings.TrimSpace(c.text[1:]), "{")
	}
	messages, err := new(row).parseMessages(c.text)
	return err == nil && len(messages) > 0 || errors.Is(err, errTooManyValues)
}

func isEmptyJSON(text string) bool { return text == "" || text == "null" || text == "[]" }

// parseMessages takes one message at a time, so that a long list of anything else costs nothing.
func (r *row) parseMessages(text string) (messages []chat.Message, err error) {
	in := json.NewDecoder(strings.NewReader(text))
	if token, _ := in.Token(); token != json.Delim('[') && token != nil || !json.Valid([]byte(text)) {
		return nil, errors.New(`it is not a JSON list of messages: write [{"role": "user", "content": "..."}, ...]`)
	}
	for count, values := 1, 0; in.More(); count++ {
		var raw json.RawMessage
		if err := in.Decode(&raw); err != nil {
			return nil, err
		}
		m, err := r.parseMessage(raw)
		if values += countValues(string(raw)); err == nil && values > maxChatValues {
			return nil, errTooManyValues
		}
		if err == nil {
			messages, err = appendMessage(messages, m)
		}
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", count, err)
		}
	}
	return messages, nil
}

func (r *row) parseMessage(raw json.RawMessage) (m chat.Message, err error) {
	names, values, err := parseObject(raw)
	if err != nil {
		return m, err
	}
	var role, content json.RawMessage
	wanted := false
	m.Fields = map[string]json.RawMessage{}
	for i, name := range names {
		switch folded, value := foldName(name), values[i]; {
		case folded == "role" || folded == "from":
			err = cmp.Or(err, setOnce(&role, value, "roles"))
		case folded == "content" || folded == "value":
			err = cmp.Or(err, setOnce(&content, value, "contents"))
		case isEmptyJSON(string(value)): // tables give every message every field
		case isMark(folded):
			learn, given := r.readMark(name, cellOf(value))
			m.Untrained, wanted = m.Untrained || given && !learn, wanted || given && learn
		case folded == "toolcalls" || folded == "functioncall":
			if text := cellOf(value).text; !isEmptyJSON(text) { // which may be JSON within a string
				err = cmp.Or(err, addCalls(&m, text))
			}
		default:
			m.Fields[name] = value
		}
	}
	if err != nil {
		return m, err
	}
	if m.Role = roles[foldName(cellOf(role).text)]; m.Role == "" {
		return m, fmt.Errorf("the role %.40q is not known: use system, user, assistant or tool", cellOf(role).text)
	}
	if wanted && m.Role != chat.Assistant && m.Role != callRole {
		r.note("a message that is not the assistant's is marked to be learned, but only answers are")
	}
	if (content == nil || string(content) == "null") && m.IsEmpty() {
		return m, errors.New(`it has no "content": add it, or remove the message`)
	}
	m.Content, err = r.contentText(cellOf(content), m.Role)
	return m, err
}

func setOnce(field *json.RawMessage, value json.RawMessage, what string) error {
	if *field != nil {
		return fmt.Errorf("it has two %s: remove one", what)
	}
	*field = value
	return nil
}

// addCalls takes one call, or a list of them.
func addCalls(m *chat.Message, text string) error {
	if text = strings.TrimSpace(text); countValues(text) > maxChatValues {
		return errTooManyValues
	}
	if !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	if !json.Valid([]byte(text)) || !strings.HasPrefix(strings.TrimSpace(text[1:]), "{") {
		return errors.New(`its calls are not objects of JSON: write {"name": "...", "arguments": {...}}`)
	}
	if earlier := m.Fields[chat.CallsField]; earlier != nil {
		text = string(earlier[:len(earlier)-1]) + "," + text[1:]
	}
	m.Set(chat.CallsField, json.RawMessage(text))
	return nil
}

// appendMessage makes a message of calls a part of the assistant's turn, which the message before it may have begun.
func appendMessage(messages []chat.Message, m chat.Message) ([]chat.Message, error) {
	if m.Role != callRole {
		return append(messages, m), nil
	}
	calls := m.Content
	m.Role, m.Content = chat.Assistant, ""
	if last := len(messages) - 1; last >= 0 && messages[last].Role == m.Role && messages[last].Untrained == m.Untrained {
		m, messages = messages[last], messages[:last]
	}
	if thought, rest, found := strings.Cut(calls, chat.ThinkEnd); found && strings.HasPrefix(calls, chat.ThinkStart) {
		m.Content, calls = m.Content+thought+chat.ThinkEnd, rest
	}
	m.CallText += calls
	err := addCalls(&m, calls)
	return append(messages, m), err
}

// contentText accepts a string, or a list of parts that are all text. What a tool returns may be any JSON.
func (r *row) contentText(content cell, role string) (string, error) {
	if !content.nested || role == callRole {
		return content.text, nil
	}
	if countValues(content.text) > maxChatValues {
		return "", errTooManyValues
	}
	var parts []map[string]json.RawMessage
	err := json.Unmarshal([]byte(content.text), &parts)
	if role == chat.Tool && (err != nil || slices.ContainsFunc(parts, func(part map[string]json.RawMessage) bool { return part["type"] == nil })) {
		return content.text, nil
	}
	if err != nil {
		return "", errors.New("its content is neither a string nor a list of parts: make it a string")
	}
	var all strings.Builder
	for _, part := range parts {
		var kind, text string
		for name, value := range part {
			switch folded := foldName(name); {
			case folded == "type":
				kind = cellOf(value).text
			case folded == "text":
				text = cellOf(value).text
			case isMark(folded) && !isEmptyJSON(string(value)):
				r.note("a part of a message's content has a mark of what to learn, which is ignored: mark whole messages")
			}
		}
		if kind != "text" {
			return "", fmt.Errorf("its content has a part of type %.40q: only text is supported", kind)
		}
		all.WriteString(text)
	}
	return all.String(), nil
}

// parseHistory takes the earlier turns, as messages or as pairs of a question and its answer.
func (r *row) parseHistory(history cell) (messages []chat.Message, err error) {
	if history.holdsMessages() {
		return r.parseMessages(history.text)
	}
	if countValues(history.text) > maxChatValues {
		return nil, errTooManyValues
	}
	var pairs [][]string
	if json.Unmarshal([]byte(history.text), &pairs) != nil || slices.ContainsFunc(pairs, func(pair []string) bool { return len(pair) != 2 }) {
		r.note("left out a history that is neither messages nor pairs of a question and an answer")
		return nil, nil
	}
	for _, pair := range pairs {
		messages = append(messages, chat.Message{Role: chat.User, Content: pair[0]}, chat.Message{Role: chat.Assistant, Content: pair[1]})
	}
	return messages, nil
}
