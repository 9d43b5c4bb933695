package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slate/slate/internal/lm/jinja"
)

// A turn is the chat up to an answer, which is how the model meets that answer when it writes it.
type turn struct {
	jinja.Output
	answer  Span
	context int // the bytes that lay out the messages before it, without the opening of its turn
}

var (
	leadingTags  = regexp.MustCompile(`^(\s|</?think>)*`)
	trailingTags = regexp.MustCompile(`(</?think>\s*)+$`)
	withoutTags  = strings.NewReplacer(ThinkStart, " ", ThinkEnd, " ")
)

// addByTurns makes an example of the last turn, with the earlier answers that are whole in it, and goes on with those that are not.
// So reasoning that a template drops from past answers is learned, and each answer follows the prompt that generating would give it.
func (e *encoder) addByTurns(c Chat) error {
	var turns []turn
	for i, m := range c.Messages {
		if m.IsAnswer() {
			t, err := e.turn(c, i)
			if err != nil {
				return err
			}
			turns = append(turns, t)
		}
	}
	for len(turns) > 0 {
		last := turns[len(turns)-1]
		var spans []Span
		done := 0
		turns = slices.DeleteFunc(turns[:len(turns)-1], func(t turn) bool {
			span, ok := t.within(last.Text[:last.answer.Start])
			if ok = ok && span.Start >= done; ok {
				spans, done = append(spans, span), span.End
			}
			return ok
		})
		if err := e.add(last.Output, append(spans, last.answer)); err != nil {
			return err
		}
	}
	slices.Reverse(e.Examples)
	return nil
}

// within finds the answer in the text of a longer chat, where it may lack the tags of reasoning that it never had.
func (t turn) within(text string) (Span, bool) {
	start := min(divergence(text, t.Text), t.answer.Start)
	if start < t.context {
		return Span{}, false
	}
	answer := t.Text[t.answer.Start:t.answer.End]
	core := answer[len(leadingTags.FindString(answer)):]
	at := start + len(leadingTags.FindString(text[start:]))
	return Span{Start: start, End: at + len(core)}, core != "" && strings.HasPrefix(text[at:], core)
}

// divergence returns where two texts part, moved back to the start of any tag or character that they part in.
func divergence(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	if n == len(a) || n == len(b) {
		return n
	}
	if at := strings.LastIndexAny(a[:n], "<[>] \n"); at >= 0 && (a[at] == '<' || a[at] == '[') {
		return at
	}
	for n > 0 && !utf8.RuneStart(a[n]) {
		n--
	}
	return n
}

// turn takes the answer in message i to be what that adds to the prompt for it.
func (e *encoder) turn(c Chat, i int) (t turn, err error) {
	c, m := c.upTo(i+1), c.Messages[i]
	prompt, promptErr := e.render(c.upTo(i), true)
	if t.Output, err = e.render(c, false); err != nil || promptErr != nil {
		return t, cmp.Or(promptErr, err)
	}
	if t.answer.Start = len(prompt.Text); !strings.HasPrefix(t.Text, prompt.Text) {
		// The prompt opens the turn in a way of its own, so see where a plain answer would start.
		plain, _ := e.render(c.with(i, Message{Role: Assistant, Content: e.mark}), false)
		before, _, found := strings.Cut(plain.Text, e.mark)
		if t.answer.Start = divergence(t.Text, before); !found {
			return t, lostAnswer(i)
		}
	}
	if !holds(t.Text[t.answer.Start:], m.Content) {
		if err := e.restore(&t, c, prompt.Text); err != nil {
			return t, err
		}
	}
	answer := strings.TrimRightFunc(t.Text[t.answer.Start:], unicode.IsSpace)
	if at := strings.LastIndex(answer, e.closing); at >= 0 && strings.TrimSpace(answer[at+len(e.closing):]) == e.tok.NamedTokens()["eos_token"] {
		answer = answer[:at+len(e.closing)] // that EOS ends the text, and not the turn
	}
	t.answer.End, t.context = t.answer.Start+len(answer), t.answer.Start
	if bare, err := e.render(c.upTo(i), false); err == nil && strings.HasPrefix(t.Text, prompt.Text) {
		t.context = min(t.context, divergence(prompt.Text, bare.Text))
	}
	return t, e.checkAnswer(answer, m, i)
}

func lostAnswer(i int) error {
	return fmt.Errorf("the model's chat template rewrites or leaves out the answer in message %d, so it cannot be found: "+
		"lay the chats out as prompts and completions", i+1)
}

func words(text string) []string { return strings.Fields(withoutTags.Replace(text)) }

// holds reports whether a text has all the words of a part, in order. Templates change spaces and tags freely.
func holds(text, part string) (ok bool) {
	for _, word := range words(part) {
		if _, text, ok = strings.Cut(text, word); !ok {
			return false
		}
	}
	return true
}

// restore puts back the start of the chat's last answer, where reasoning stands, if the template cuts that.
func (e *encoder) restore(t *turn, c Chat, prompt string) error {
	i := len(c.Messages) - 1
	m, content := c.Messages[i], c.Messages[i].Content
	show := func(other string) string {
		m.Content = other
		out, _ := e.render(c.with(i, m), false)
		return out.Text
	}
	if show(e.mark+content) != t.Text {
		return nil // it rewrites the content, as the model must then expect
	}
	before, after, shown := strings.Cut(show(e.mark), e.mark)
	if !shown {
		if m.Fields[CallsField] == nil {
			return lostAnswer(i)
		}
		// It shows only the calls.
		thought, _, found := strings.Cut(content, ThinkEnd)
		if !found || !e.knowsThinking() {
			return nil
		}
		before, content, after = t.Text[:t.answer.Start], thought+ThinkEnd, t.Text[t.answer.Start:]
	}
	if strings.HasPrefix(strings.TrimSpace(content), ThinkStart) {
		before = trailingTags.ReplaceAllString(before, "")
	} else if opening, ok := strings.CutPrefix(prompt, before); ok && strings.TrimSpace(opening) == ThinkStart {
		before = prompt
	}
	t.Output, t.answer.Start = jinja.Output{Text: before + content + after}, len(before)
	if len(prompt) > len(before) && strings.HasPrefix(t.Text, prompt) {
		t.answer.Start = len(prompt)
	}
	return nil
}

// checkAnswer names what the message has and its text lacks.
func (e *encoder) checkAnswer(text string, m Message, i int) error {
	var calls []struct {
		Name     string
		Function struct{ Name string }
	}
	_ = json.Unmarshal(m.Fields[CallsField], &calls) // most messages have none
	for _, call := range calls {
		if !e.showsCalls || !strings.Contains(text, cmp.Or(call.Function.Name, call.Name)) {
			return fmt.Errorf("the model's chat template leaves out the %s of message %d: use a model that has tools, or write the calls in the content", CallsField, i+1)
		}
	}
	if text == "" {
		return lostAnswer(i)
	}
	if field, reasoning := m.reasoning(); !holds(text, reasoning) {
		e.note("the model's chat template rewrites or leaves out the " + field + " of an answer")
	}
	if !holds(text, m.Content) {
		e.note("the model's chat template rewrites or leaves out some of the content of an answer")
	}
	return nil
}
