package data

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The folded names under which the common tools say whether to learn a message or a row.
var (
	learnMarks = []string{
		"train", "training", "trainable", "trained", "trainon", "learn", "weight", "label", "ktotag",
		"loss", "lossweight", "lossscale", "lossmask", "steplossmask", "computeloss", "hasloss",
	}
	skipMarks = []string{"masked", "mask", "ignore", "skip"}
)

func isMark(folded string) bool {
	return slices.Contains(learnMarks, folded) || slices.Contains(skipMarks, folded)
}

// readMark takes a boolean, 0 or 1. It notes any other value, and takes that for no mark.
func (r *row) readMark(name string, value cell) (learn, given bool) {
	text := strings.ToLower(strings.TrimSpace(value.text))
	number, err := strconv.ParseFloat(text, 64)
	yes, no := text == "true" || text == "yes" || err == nil && number == 1, text == "false" || text == "no" || err == nil && number == 0
	if !yes && !no && text != "" {
		r.note(fmt.Sprintf("%.40q is neither true, false, 1 nor 0, so it is ignored: all that is learned has the same weight", name))
	}
	learn = yes != slices.Contains(skipMarks, foldName(name))
	r.revised = r.revised || (yes || no) && !learn
	return learn, yes || no
}
