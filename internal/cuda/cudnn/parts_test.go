package cudnn

import (
	"path/filepath"
	"testing"

	"github.com/slate/slate/internal/testenv"
)

func TestTheFilesOfACopyShowWhatItSaysOnceLoaded(t *testing.T) {
	testenv.Long(t)
	info, err := Load()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	want := build{version: info.number}
	if getCudartVersion.Call() >= 13000 {
		want.cuda = 13
	}
	if got, err := readBuild(filepath.Join(filepath.Dir(info.Path), graphPart)); err != nil || got != want {
		t.Errorf("%s: got %+v and error %v, want %+v", info.Path, got, err, want)
	}
}
