package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/slate/slate/internal/testenv"
)

// passage is some text of a page, with the number of its first line.
type passage struct {
	text string
	line int
}

type block struct {
	passage
	output *string // what a program must print
}

type page struct {
	path   string
	blocks []block   // of Go, shown or hidden
	prose  []passage // each line that is in no block
}

func pages(t *testing.T) (all []page) {
	for _, pattern := range []string{"README.md", "docs/*.md"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(t), pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, parsePage(path, string(text)))
		}
	}
	if len(all) == 0 {
		t.Fatal("the manual has no pages")
	}
	return all
}

func parsePage(path, text string) page {
	p, lines := page{path: path}, strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i := 0; i < len(lines); i++ {
		opening, closing := strings.TrimSpace(lines[i]), "```"
		if opening == "<!-- go" {
			closing = "-->"
		} else if !strings.HasPrefix(opening, "```") {
			p.prose = append(p.prose, passage{lines[i], i + 1})
			continue
		}
		start := i + 1
		for i++; i < len(lines) && strings.TrimSpace(lines[i]) != closing; {
			i++
		}
		body := strings.Join(lines[start:i], "\n") + "\n"
		switch {
		case opening == "```go" || opening == "<!-- go":
			p.blocks = append(p.blocks, block{passage: passage{body, start + 1}})
		case len(p.blocks) > 0 && lines[start-2] == "<!-- output -->":
			p.blocks[len(p.blocks)-1].output = &body
		}
	}
	return p
}

var (
	codeSpan = regexp.MustCompile("`([^`]+)`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading  = regexp.MustCompile(`^#+ +(.*)`)
)

// matches returns the first group of each match of pattern in passages.
func matches(pattern *regexp.Regexp, passages ...passage) (found []passage) {
	for _, p := range passages {
		for _, match := range pattern.FindAllStringSubmatch(p.text, -1) {
			found = append(found, passage{match[1], p.line})
		}
	}
	return found
}

// column returns the cells under a title, in every table that has it.
func (p page) column(title string) (cells []passage) {
	index := -1
	for _, line := range p.prose {
		row := strings.Split(strings.TrimSuffix(line.text, " |"), " | ")
		switch {
		case !strings.HasPrefix(line.text, "|"):
			index = -1
		case index < 0:
			index = slices.Index(row, title)
		case index < len(row):
			cells = append(cells, passage{row[index], line.line})
		}
	}
	return cells
}

// brokenLinks returns the relative links that lead to no file, or to no heading.
func (p page) brokenLinks() (broken []passage) {
	for _, line := range p.prose {
		line.text = codeSpan.ReplaceAllString(line.text, "")
		for _, target := range matches(link, line) {
			if !strings.Contains(target.text, ":") && !p.reaches(target.text) {
				broken = append(broken, target)
			}
		}
	}
	return broken
}

func (p page) reaches(target string) bool {
	file, anchor, _ := strings.Cut(target, "#")
	if file != "" {
		path := filepath.Join(filepath.Dir(p.path), file)
		if _, err := os.Stat(path); err != nil || anchor == "" || filepath.Ext(path) != ".md" {
			return err == nil
		}
		text, _ := os.ReadFile(path) // a page that cannot be read has no headings
		p = parsePage(path, string(text))
	}
	return slices.ContainsFunc(matches(heading, p.prose...), func(h passage) bool { return anchorOf(h.text) == anchor })
}

// anchorOf spells a heading as GitHub's links do.
func anchorOf(heading string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_':
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}
