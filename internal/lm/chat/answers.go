package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Span is the tokens, or the bytes, from Start up to End.
type Span struct{ Start, End int }

// Encode returns the tokens of a whole chat, and which of them are the assistant's answers.
// An answer includes the token that ends its turn, so that the model learns to stop.
func (t *Template) Encode(c Chat) (ids []int64, answers []Span, err error) {
	text, err := t.Render(c, false)
	if err != nil {
		return nil, nil, err
	}
	spans, ok := t.answersByMarks(c, text)
	if !ok {
		if spans, err = t.answersByPrefixes(c, text); err != nil {
			return nil, nil, err
		}
	}
	if ids, err = t.tok.Append(nil, text); err != nil {
		return nil, nil, err
	}
	var offsets []int
	for _, span := range spans {
		offsets = append(offsets, span.Start, span.End)
	}
	counts, err := t.tok.Locate(text, ids, offsets)
	for pair := range slices.Chunk(counts, 2) {
		answers = append(answers, Span{pair[0], pair[1]})
	}
	return ids, answers, err
}

// IsAnswer reports whether the message counts in the loss.
func (m Message) IsAnswer() bool { return m.Role == Assistant && !m.Untrained }

// freeMark returns a character for private use that the text lacks.
func freeMark(text string) (string, bool) {
	for r := rune(0x10FFF0); r < 0x10FFFE; r++ {
		if !strings.ContainsRune(text, r) {
			return string(r), true
		}
	}
	return "", false
}

// answersByMarks renders the chat again with a mark on both sides of each answer. It trusts
// the marks only if they change nothing else, and fails for answers that are more than their content.
func (t *Template) answersByMarks(c Chat, text string) ([]Span, bool) {
	mark, ok := freeMark(text)
	if !ok {
		return nil, false
	}
	// A template that trims an answer is not disturbed by marks around the trimmed answer.
	for _, trim := range []func(string) string{strings.Clone, strings.TrimSpace} {
		marked, count := c, 0
		marked.Messages = slices.Clone(c.Messages)
		for i, m := range c.Messages {
			if !m.IsAnswer() {
				continue
			}
			if m.Fields["tool_calls"] != nil || m.Fields["reasoning_content"] != nil {
				return nil, false
			}
			marked.Messages[i].Content = mark + trim(m.Content) + mark
			count++
		}
		markedText, err := t.render(marked, false)
		parts := strings.Split(markedText, mark)
		if err == nil && len(parts) == 2*count+1 && strings.Join(parts, "") == text {
			return t.spansBetween(parts), true
		}
	}
	return nil, false
}

// spansBetween takes a text in parts, of which every second is an answer's content.
func (t *Template) spansBetween(parts []string) []Span {
	var spans []Span
	at := 0
	for i := 1; i < len(parts); i += 2 {
		start := at + len(parts[i-1])
		at = start + len(parts[i])
		spans = append(spans, Span{start, at + t.turnEnd(parts[i+1])})
	}
	return spans
}

// turnEnd returns how much of the text after an answer ends its turn:
// any spaces, and then an added token if one comes next.
func (t *Template) turnEnd(after string) int {
	spaces := len(after) - len(strings.TrimLeftFunc(after, unicode.IsSpace))
	return spaces + t.tok.AddedPrefix(after[spaces:])
}

// answersByPrefixes takes an answer to be what its message adds to the prompt for it.
func (t *Template) answersByPrefixes(c Chat, text string) ([]Span, error) {
	var spans []Span
	for i, m := range c.Messages {
		if !m.IsAnswer() {
			continue
		}
		head := c
		head.Messages = c.Messages[:i]
		prompt, promptErr := t.Render(head, true)
		head.Messages = c.Messages[:i+1]
		answered, err := t.Render(head, false)
		if err := errors.Join(promptErr, err); err != nil {
			return nil, err
		}
		overlaps := len(spans) > 0 && len(prompt) < spans[len(spans)-1].End
		if !strings.HasPrefix(text, answered) || !strings.HasPrefix(answered, prompt) || answered == prompt || overlaps {
			return nil, fmt.Errorf("the model's chat template rewrites or leaves out the answer in message %d, so it cannot be found: "+
				"give one answer to a chat, or lay the chats out as prompts and completions", i+1)
		}
		if t.hidesToolCalls(head, answered) {
			return nil, fmt.Errorf("the model's chat template leaves out the tool_calls of message %d: use a model that has tools, or write the calls in the content", i+1)
		}
		spans = append(spans, Span{len(prompt), max(len(prompt), len(strings.TrimRightFunc(answered, unicode.IsSpace)))})
	}
	return spans, nil
}

// hidesToolCalls reports whether the text would be the same without the last message's calls.
func (t *Template) hidesToolCalls(c Chat, text string) bool {
	c.Messages = slices.Clone(c.Messages)
	last := &c.Messages[len(c.Messages)-1]
	if last.Fields["tool_calls"] == nil {
		return false
	}
	last.Fields = nil
	without, err := t.render(c, false)
	return err == nil && without == text
}
