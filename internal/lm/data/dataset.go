package data

import (
	"fmt"
	"path"
	"slices"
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

// split goes by the words of the file's name, and then by those of its folders.
func (f file) split() split {
	if !f.holdsRows() && extension(f.path) != ".txt" {
		return noSplit
	}
	for _, name := range slices.Backward(strings.Split(strings.ToLower(f.path), "/")) {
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

func nameFiles(files []file) string {
	const most = 4
	var names []string
	for _, f := range files[:min(len(files), most)] {
		names = append(names, f.path)
	}
	if len(files) > most {
		names = append(names, fmt.Sprintf("and %d more", len(files)-most))
	}
	return strings.Join(names, ", ")
}

// sortDataset sets aside the cards and the other splits, if the folder is a dataset's: it has a train split, or only rows and cards.
// skipped are the files that are not text.
func (l *listing) sortDataset(skipped []file) {
	isTrain := func(f file) bool { return f.split() == trainSplit && !f.isCard() }
	content := filesWhere(slices.Concat(l.files, skipped), func(f file) bool { return !f.isCard() })
	hasSplits := slices.ContainsFunc(content, isTrain)
	if !hasSplits && (len(content) == 0 || slices.ContainsFunc(content, func(f file) bool { return !f.holdsRows() })) {
		return
	}
	all := l.files
	trains := func(f file) bool {
		return !f.isCard() && (!hasSplits || f.split() == trainSplit || f.split() == noSplit)
	}
	l.files = filesWhere(all, trains)
	if !slices.ContainsFunc(l.files, func(f file) bool { return !hasSplits || isTrain(f) }) {
		l.files = filesWhere(content, func(f file) bool { return !hasSplits || isTrain(f) }) // whose reader says what they are
	}
	aside := filesWhere(all, func(f file) bool { return !trains(f) })
	for _, s := range []split{testSplit, validationSplit} {
		if files := filesWhere(aside, func(f file) bool { return f.split() == s && !f.isCard() }); len(files) > 0 {
			l.evaluation = files
		}
	}
	if l.revised = len(aside) > 0; l.revised {
		l.notices = append(l.notices, fmt.Sprintf("training on %s, and not on %s", nameFiles(l.files), nameFiles(aside)))
	}
}
