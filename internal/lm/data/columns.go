package data

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The usual names of columns, in order of preference.
var (
	chatNames = []string{"messages", "conversations", "conversation"}
	pairNames = [][]string{
		{"prompt", "completion"}, {"prompt", "response"}, {"prompt", "answer"}, {"prompt", "output"},
		{"instruction", "input", "output"}, {"instruction", "context", "response"},
		{"instruction", "output"}, {"instruction", "response"},
		{"context", "question", "answer"}, {"question", "answer"}, {"question", "response"}, {"input", "output"},
	}
	textNames = []string{"text", "content"}
)

// cell is a value in a row.
type cell struct {
	text   string
	nested bool // text is a JSON array or object
}

// columns says which cells of a row are trained on.
type columns struct {
	picked       []int // one column, or those of the prompt and then the completion's
	tools        int   // -1 if there is none
	used, unused []string
}

// foldName forgets letter case, spaces and punctuation.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func quoteNames(names []string) string {
	const most = 12
	quoted := make([]string, 0, most+1)
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}

// candidates lists the sets of names that would do, the best first.
func candidates(option string) [][]string {
	if option != "" {
		return [][]string{{option}, strings.Split(option, ",")}
	}
	return slices.Concat(slices.Collect(slices.Chunk(chatNames, 1)), pairNames, slices.Collect(slices.Chunk(textNames, 1)))
}

// findColumns returns nil if the names hold none of the candidates.
func findColumns(names []string, option string) (*columns, error) {
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = foldName(name)
	}
	for _, wanted := range candidates(option) {
		c := &columns{tools: slices.Index(folded, "tools")}
		for _, name := range wanted {
			c.picked = append(c.picked, slices.Index(folded, foldName(name)))
		}
		if slices.Contains(c.picked, -1) {
			continue
		}
		for _, i := range c.picked {
			if slices.Contains(folded[i+1:], folded[i]) {
				return nil, fmt.Errorf("two columns are named %.40q: rename one", names[i])
			}
			c.used = append(c.used, strings.TrimSpace(names[i]))
		}
		for i, name := range names {
			if option == "" && folded[i] != "" && i != c.tools && !slices.Contains(c.picked, i) {
				c.unused = append(c.unused, strings.TrimSpace(name))
			}
		}
		return c, nil
	}
	return nil, nil
}

func noColumns(names []string, option string) error {
	if option != "" {
		return fmt.Errorf("no column is named %q: give --column one of %s", option, quoteNames(names))
	}
	return fmt.Errorf("no column is named text, messages, or prompt and completion: pick from %s with --column NAME or --column PROMPT,COMPLETION",
		quoteNames(names))
}

func (c *columns) row(cells []cell) (row, error) {
	last := len(c.picked) - 1
	answer := cells[c.picked[last]]
	if answer.holdsMessages() || last == 0 && slices.Contains(chatNames, foldName(c.used[0])) {
		return c.chatRow(cells)
	}
	for i, column := range c.picked {
		if cells[column].nested {
			return row{}, fmt.Errorf("%.40q holds a list or an object, not text: make it a string, or pick another with --column", c.used[i])
		}
	}
	if last == 0 {
		return row{kind: documentRow, text: answer.text}, nil
	}
	var prompt strings.Builder
	for i, column := range c.picked[:last] {
		text := cells[column].text
		prompt.WriteString(text)
		// A prompt is meant to be continued as it stands. A question or an instruction needs a break after it.
		if foldName(c.used[i]) != "prompt" && text != "" && !strings.HasSuffix(text, "\n") {
			prompt.WriteByte('\n')
		}
	}
	return row{kind: completionRow, prompt: prompt.String(), text: answer.text}, nil
}
