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

// roles maps the names in use, ShareGPT's among them, to those that templates know.
var roles = map[string]string{
	"system": "system", "developer": "system", "user": "user", "human": "user",
	"assistant": chat.Assistant, "gpt": chat.Assistant, "model": chat.Assistant, "bot": chat.Assistant,
	"tool": "tool", "ipython": "tool",
}

// holdsMessages also knows a chat that is written as JSON inside a string, as in CSV.
func (c cell) holdsMessages() bool {
	if !strings.HasPrefix(strings.TrimSpace(c.text), "[") {
		return false
	}
	if c.nested {
		return strings.HasPrefix(strings.TrimSpace(c.text[1:]), "{")
	}
	messages, err := parseMessages(c.text)
	return err == nil && len(messages) > 0 || errors.Is(err, errTooManyValues)
}

// chatRow joins the picked columns. Where there are several, only the last one's answers count.
func (c *columns) chatRow(cells []cell) (row, error) {
	made := row{kind: chatRow}
	for i, column := range c.picked {
		for k := range made.chat.Messages {
			made.chat.Messages[k].Untrained = true
		}
		messages, err := parseMessages(cells[column].text)
		if err != nil {
			return made, fmt.Errorf("%.40q: %w", c.used[i], err)
		}
		made.chat.Messages = append(made.chat.Messages, messages...)
	}
	if !slices.ContainsFunc(made.chat.Messages, chat.Message.IsAnswer) {
		return made, errors.New("the chat has no message from the assistant, so there is nothing to learn: add one, or remove the row")
	}
	if c.tools >= 0 && !isEmptyJSON(cells[c.tools].text) {
		if countValues(cells[c.tools].text) > maxChatValues {
			return made, errTooManyValues
		}
		made.chat.Tools = json.RawMessage(cells[c.tools].text)
	}
	return made, nil
}

func isEmptyJSON(text string) bool { return text == "" || text == "null" || text == "[]" }

// parseMessages takes one message at a time, so that a long list of anything else costs nothing.
func parseMessages(text string) (messages []chat.Message, err error) {
	in := json.NewDecoder(strings.NewReader(text))
	if token, _ := in.Token(); token != json.Delim('[') && token != nil || !json.Valid([]byte(text)) {
		return nil, errors.New(`it is not a JSON list of messages: write [{"role": "user", "content": "..."}, ...]`)
	}
	for values := 0; in.More(); {
		var raw json.RawMessage
		if err := in.Decode(&raw); err != nil {
			return nil, err
		}
		m, err := parseMessage(raw)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", len(messages)+1, err)
		}
		if values += countValues(string(raw)); values > maxChatValues {
			return nil, errTooManyValues
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func parseMessage(raw json.RawMessage) (m chat.Message, err error) {
	names, values, err := parseObject(raw)
	if err != nil {
		return m, err
	}
	var role, content json.RawMessage
	for i, name := range names {
		switch folded := foldName(name); {
		case folded == "role" || folded == "from":
			err = cmp.Or(err, setOnce(&role, values[i], "roles"))
		case folded == "content" || folded == "value":
			err = cmp.Or(err, setOnce(&content, values[i], "contents"))
		case folded == "weight":
			m.Untrained = slices.Contains([]string{"0", "0.0"}, string(values[i]))
		case !isEmptyJSON(string(values[i])): // tables give every message every field
			if m.Fields == nil {
				m.Fields = map[string]json.RawMessage{}
			}
			m.Fields[name] = values[i]
		}
	}
	if err != nil {
		return m, err
	}
	if m.Role = roles[foldName(cellOf(role).text)]; m.Role == "" {
		return m, fmt.Errorf("the role %.40q is not known: use system, user, assistant or tool", cellOf(role).text)
	}
	if (content == nil || string(content) == "null") && m.Fields["tool_calls"] == nil {
		return m, errors.New(`it has no "content": add it, or remove the message`)
	}
	m.Content, err = contentText(cellOf(content))
	return m, err
}

func setOnce(field *json.RawMessage, value json.RawMessage, what string) error {
	if *field != nil {
		return fmt.Errorf("it has two %s: remove one", what)
	}
	*field = value
	return nil
}

// contentText accepts a string, or a list of parts that are all text.
func contentText(content cell) (string, error) {
	if !content.nested {
		return content.text, nil
	}
	if countValues(content.text) > maxChatValues {
		return "", errTooManyValues
	}
	var parts []struct{ Type, Text string }
	if json.Unmarshal([]byte(content.text), &parts) != nil {
		return "", errors.New("its content is neither a string nor a list of parts: make it a string")
	}
	var text strings.Builder
	for _, part := range parts {
		if part.Type != "text" {
			return "", fmt.Errorf("its content has a part of type %.40q: only text is supported", part.Type)
		}
		text.WriteString(part.Text)
	}
	return text.String(), nil
}
