package explain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// WriteJSON writes the fields of the report, which json.Unmarshal reads back into a Report.
func (r *Report) WriteJSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", " ")
	return e.Encode(r)
}

type writer func(*Report, io.Writer) error

func writerFor(path string) (writer, error) {
	for _, format := range []struct {
		ending string
		write  writer
	}{
		{".html", (*Report).WriteHTML}, {".htm", (*Report).WriteHTML}, {".txt", (*Report).WriteText},
		{".trace.json", (*Report).WriteTrace}, {".trace", (*Report).WriteTrace}, {".json", (*Report).WriteJSON},
		{".dot", (*Report).WriteDot}, {".gv", (*Report).WriteDot},
	} {
		if strings.HasSuffix(strings.ToLower(path), format.ending) {
			return format.write, nil
		}
	}
	return nil, fmt.Errorf("the name %q gives no format for the report: end it in .html, .txt, .json, .trace.json or .dot", path)
}

// WriteFile writes the report in the format that the path's ending names:
// .html, .txt, .json, .trace.json (Perfetto) or .dot (Graphviz).
func (r *Report) WriteFile(path string) error {
	write, err := writerFor(path)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	if err := write(r, &content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

// CheckPath returns an error if path names no format of [Report.WriteFile], or cannot be written.
// It changes no file, so a long run can call it before it starts.
func CheckPath(path string) error {
	if _, err := writerFor(path); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		return errors.Join(f.Close(), os.Remove(path))
	}
	if errors.Is(err, fs.ErrExist) {
		f, err = os.OpenFile(path, os.O_WRONLY, 0)
	}
	if err != nil {
		return fmt.Errorf("cannot write the report: %w: name a file in a folder that exists and may be written", err)
	}
	return f.Close()
}
