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
	picked              []int // one column, or those of the prompt and then the completion's
	names, used, unused []string

	system, history, tools, options int // -1 if there is none
	marks                           []int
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
		c := &columns{names: names}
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
		c.findCompanions(folded)
		known := append(c.companions(), c.picked...)
		for i, name := range names {
			if option == "" && folded[i] != "" && !slices.Contains(known, i) {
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

// companions are the columns that say something about the picked ones.
func (c *columns) companions() []int {
	return append([]int{c.system, c.history, c.tools, c.options}, c.marks...)
}

func (c *columns) findCompanions(folded []string) {
	find := func(names ...string) int {
		for _, name := range names {
			if i := slices.Index(folded, name); i >= 0 && !slices.Contains(c.picked, i) {
				return i
			}
		}
		return -1
	}
	c.system, c.history = find("system", "systemprompt", "systemmessage", "systeminstruction"), find("history", "chathistory")
	c.tools, c.options = find("tools", "functions"), find("chattemplatekwargs")
	for _, name := range slices.Concat(learnMarks, skipMarks) {
		if i := find(name); i >= 0 {
			c.marks = append(c.marks, i)
		}
	}
}
