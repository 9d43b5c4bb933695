package train

import (
	"archive/zip"
	_ "embed"
	"strings"

	"github.com/slate/slate/internal/lm/data"
)

// embeddedSource is the text of a run with no --data: the files internal/lm/*/*.go of commit 9eac172.
// It must never change, since a saved run resumes only on the tokens that it began with.
//
//go:embed source.zip
var embeddedSource string

const embeddedName = "Slate's own source"

func (r Recipe) source() (data.Source, error) {
	if r.Data != "" {
		return data.Path(r.Data), nil
	}
	folder, err := zip.NewReader(strings.NewReader(embeddedSource), int64(len(embeddedSource)))
	return data.FS(embeddedName, folder), err
}
