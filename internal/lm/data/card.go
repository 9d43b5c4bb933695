package data

import (
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	cardName     = "README.md"
	maxCardBytes = 8 << 20
)

// A subset is what the front matter of a dataset's card calls a config: a version of the data, with splits of its own.
type subset struct {
	Name    string           `yaml:"config_name"`
	Default bool             `yaml:"default"`
	Folder  string           `yaml:"data_dir"`
	Splits  oneOrMore[entry] `yaml:"data_files"`
}

// entry gives a split some files. One that is only a pattern is of the train split.
type entry struct {
	Split    string            `yaml:"split"`
	Patterns oneOrMore[string] `yaml:"path"`
}

func (e *entry) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*e = entry{"train", []string{node.Value}}
		return nil
	}
	type plain entry
	return node.Decode((*plain)(e))
}

type oneOrMore[T any] []T

func (list *oneOrMore[T]) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Decode((*[]T)(list))
	}
	*list = make([]T, 1)
	return node.Decode(&(*list)[0])
}

// readCard returns the subsets that a card declares. The fault is that of a card which cannot be understood.
func readCard(card file) (subsets []subset, fault, err error) {
	raw, err := card.open()
	if err != nil {
		return nil, nil, unreadable(card.name, err)
	}
	defer func() { _ = raw.Close() }()
	var text []byte
	in, fault := decodeFile(raw)
	if fault == nil {
		text, fault = io.ReadAll(io.LimitReader(in, maxCardBytes))
	}
	rest, opens := strings.CutPrefix(strings.TrimSpace(string(text)), "---\n")
	matter, _, closes := strings.Cut(rest, "\n---")
	if !opens || !closes || !strings.Contains(matter, "configs") {
		return nil, fault, nil
	}
	var declared struct{ Configs []subset }
	if fault = yaml.Unmarshal([]byte(matter), &declared); fault != nil {
		return nil, fault, nil
	}
	return declared.Configs, nil, nil
}

var globParts = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\[!`, `[^`, `\[`, `[`, `\]`, `]`)

// files returns those that the subset has at all, each with its split if the card gives it one.
func (s subset) files(all []file) (found []file) {
	if len(s.Splits) == 0 {
		folder := path.Clean(s.Folder)
		return filesWhere(all, func(f file) bool { return !f.isCard() && (folder == "." || strings.HasPrefix(f.path, folder+"/")) })
	}
	for _, e := range s.Splits {
		var patterns []string
		for _, pattern := range e.Patterns {
			patterns = append(patterns, globParts.Replace(regexp.QuoteMeta(path.Join(s.Folder, pattern))))
		}
		glob, err := regexp.Compile("^(" + strings.Join(patterns, "|") + ")$")
		for _, f := range all {
			if f.declared = e.Split; err == nil && glob.MatchString(f.path) && !f.isCard() {
				found = append(found, f)
			}
		}
	}
	return found
}

// chooseSubset returns the files of the subset that a selector names, or else of the default one, and the selectors that are left.
// It returns no files if the folder has none that the card speaks of.
func chooseSubset(name string, subsets []subset, all []file, selectors []string) (files []file, left []string, err error) {
	if len(selectors) > 0 {
		if i := slices.IndexFunc(subsets, func(s subset) bool { return s.Name == selectors[0] }); i >= 0 {
			if files = subsets[i].files(all); len(files) == 0 {
				return nil, nil, fmt.Errorf("%s has none of the files of its subset %q: fetch them", name, selectors[0])
			}
			return files, selectors[1:], nil
		}
	}
	var names []string
	for _, s := range subsets {
		own := s.files(all)
		if len(own) == 0 {
			continue
		}
		if s.Default || s.Name == "default" {
			return own, selectors, nil
		}
		files, names = own, append(names, s.Name)
	}
	if len(names) > 1 {
		return nil, nil, fmt.Errorf("%s has the subsets %s: name one, as in %s:%s", name, quoteNames(names), name, names[0])
	}
	return files, selectors, nil
}
