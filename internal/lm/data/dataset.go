package data

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A split is a part of a dataset. They are in the order in which a file's name is tried for them.
type split int

const (
	trainSplit split = iota
	validationSplit
	testSplit
	noSplit
)

var (
	splitWords = [noSplit][]string{{"train", "training"}, {"validation", "valid", "val", "dev"}, {"test", "testing", "eval", "evaluation"}}
	// Only these can be a split, so that a folder of source code is not taken for a dataset.
	rowExtensions = []string{".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".arrow"}
	// cards describe a dataset, and are no part of it.
	cards = []string{"readme.md", "license", "license.md", "license.txt", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}
)

func (f file) holdsRows() bool { return slices.Contains(rowExtensions, extension(f.path)) }

func (f file) isCard() bool { return slices.Contains(cards, strings.ToLower(path.Base(f.path))) }

func (f file) mayBeSplit() bool { return f.holdsRows() || extension(f.path) == ".txt" }

// split goes by the card, or else by the words of the file's name and then by those of its folders.
func (f file) split() split {
	if f.declared == "" && !f.mayBeSplit() {
		return noSplit
	}
	for _, name := range slices.Backward(strings.Split(strings.ToLower(cmp.Or(f.declared, f.path)), "/")) {
		words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
		for s, known := range splitWords {
			if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(known, word) }) {
				return split(s)
			}
		}
	}
	return noSplit
}

func filesWhere(files []file, wanted func(file) bool) []file {
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !wanted(f) })
}

func pathsOf(files []file) map[string]bool {
	paths := map[string]bool{}
	for _, f := range files {
		paths[f.path] = true
	}
	return paths
}

func nameFiles(files []file) string {
	const most = 4
	var names []string
	for _, f := range files[:min(len(files), most)] {
		names = append(names, cmp.Or(f.path, f.name))
	}
	if len(files) > most {
		names = append(names, fmt.Sprintf("and %d more", len(files)-most))
	}
	return strings.Join(names, ", ")
}

// choice says which part of a dataset is wanted.
type choice struct {
	selectors  []string // a subset, a split, or both
	evaluation bool     // the split for that, where no selector names one
}

// sortDataset sets aside the cards and whatever else is not wanted, if the folder is a dataset's. skipped are the files that are not text.
func (l *listing) sortDataset(name string, skipped []file, want choice) error {
	all := l.files
	files, selectors, err := l.declaredFiles(name, want.selectors)
	if err != nil {
		return err
	}
	if len(files) > 0 && files[0].declared != "" {
		err = l.sortByCard(name, files, selectors, want.evaluation)
	} else {
		if len(files) == 0 {
			files = slices.Concat(all, skipped)
		}
		err = l.sortByNames(name, files, selectors, want.evaluation)
	}
	if err != nil {
		return err
	}
	used := pathsOf(l.files)
	aside := filesWhere(all, func(f file) bool { return !used[f.path] })
	if l.revised = len(aside) > 0; l.revised {
		verb := "training"
		if want.evaluation {
			verb = "evaluating"
		}
		l.notices = append(l.notices, fmt.Sprintf("%s: %s on %s, and not on %s", name, verb, nameFiles(l.files), nameFiles(aside)))
	}
	l.noteMissingShards()
	return nil
}

// declaredFiles returns the files of one subset, if the folder has a card that declares some, and the selectors that are left.
func (l *listing) declaredFiles(name string, selectors []string) (files []file, left []string, err error) {
	i := slices.IndexFunc(l.files, func(f file) bool { return f.path == cardName })
	if i < 0 {
		return nil, selectors, nil
	}
	subsets, fault, err := readCard(l.files[i])
	if err != nil {
		return nil, nil, err
	}
	if fault != nil {
		l.notices = append(l.notices, fmt.Sprintf("%s is not understood, so the files' names decide the splits: %.120s",
			l.files[i].name, strings.ReplaceAll(fault.Error(), "\n", " ")))
	}
	return chooseSubset(name, subsets, l.files, selectors)
}

// sortByCard takes one of the declared splits, and pairs a train split such as train_sft with test_sft.
func (l *listing) sortByCard(name string, files []file, selectors []string, evaluation bool) error {
	var names []string
	var ofKind [noSplit + 1][]string
	for _, f := range files {
		if !slices.Contains(names, f.declared) {
			names, ofKind[f.split()] = append(names, f.declared), append(ofKind[f.split()], f.declared)
		}
	}
	held := slices.Concat(ofKind[validationSplit], ofKind[testSplit])
	var chosen string
	switch {
	case len(selectors) == 1 && slices.Contains(names, selectors[0]):
		chosen = selectors[0]
	case len(selectors) > 0:
		return fmt.Errorf("%s has no subset or split %q: its splits are %s", name, strings.Join(selectors, ":"), quoteNames(names))
	case evaluation && len(held) > 0:
		chosen = held[0]
	case slices.Contains(names, "train"):
		chosen = "train"
	case len(ofKind[trainSplit]) == 1:
		chosen = ofKind[trainSplit][0]
	case len(names) == 1:
		chosen = names[0]
	default:
		return fmt.Errorf("%s has the splits %s: name one at its end, as in :%s", name, quoteNames(names), names[0])
	}
	l.files = filesWhere(files, func(f file) bool { return f.declared == chosen })
	if len(held) > 0 && !slices.Contains(held, chosen) {
		twin := slices.IndexFunc(held, func(other string) bool { return strings.HasSuffix(other, strings.TrimPrefix(chosen, "train")) })
		l.evaluation = filesWhere(files, func(f file) bool { return f.declared == held[max(twin, 0)] })
	}
	return nil
}

// bears reports whether one of the file's folders has a name, or the file has it before its extension or the number of its shard.
func (f file) bears(name string) bool {
	base := path.Base(f.path)
	return strings.Contains("/"+f.path, "/"+name+"/") || strings.HasPrefix(base, name+".") || strings.HasPrefix(base, name+"-")
}

// sortByNames takes a folder for a dataset's if it has a train split, or only rows and cards. The files may include some that are not text.
func (l *listing) sortByNames(name string, files []file, selectors []string, evaluation bool) error {
	for _, selector := range selectors {
		bearing := filesWhere(files, func(f file) bool { return f.bears(selector) })
		if len(bearing) == 0 {
			return fmt.Errorf("%s has no subset or split %q: its files are %s", name, selector, nameFiles(files))
		}
		files = bearing
	}
	isText := pathsOf(l.files)
	l.files = filesWhere(files, func(f file) bool { return isText[f.path] })
	content := filesWhere(files, func(f file) bool { return !f.isCard() })
	ofSplit := func(s split) []file { return filesWhere(content, func(f file) bool { return f.split() == s }) }
	train := ofSplit(trainSplit)
	if len(train) == 0 && (len(content) == 0 || slices.ContainsFunc(content, func(f file) bool { return !f.holdsRows() })) {
		return nil
	}
	held := ofSplit(validationSplit)
	if len(held) == 0 {
		held = ofSplit(testSplit)
	}
	// A file of the wanted split stays although it is not text, so that its reader says what it is.
	switch {
	case evaluation && len(held) > 0:
		l.files = held
	case len(train) == 0:
		l.files = content
	default:
		l.files = filesWhere(content, func(f file) bool { return f.split() == trainSplit || f.split() == noSplit && isText[f.path] })
		l.evaluation = held
	}
	return nil
}

var shardPattern = regexp.MustCompile(`-\d{5}-of-(\d{5})\D`)

// noteMissingShards finds a download that was not finished.
func (l *listing) noteMissingShards() {
	counts := map[string]int{}
	setOf := func(f file) (set string, shards int) {
		at := shardPattern.FindStringSubmatchIndex(f.path)
		if at == nil {
			return "", 0
		}
		shards, _ = strconv.Atoi(f.path[at[2]:at[3]])
		return f.path[:at[0]] + f.path[at[2]:at[3]], shards
	}
	for _, f := range l.files {
		set, _ := setOf(f)
		counts[set]++
	}
	for _, f := range l.files {
		if set, shards := setOf(f); counts[set] < shards {
			l.notices = append(l.notices, fmt.Sprintf("%s is one of %d shards, but only %d of them can be read", f.name, shards, counts[set]))
			return
		}
	}
}
