package train

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
)

// logLine is one line of the log. docs/train.md describes the fields.
type logLine struct {
	Step            int      `json:"step"`
	Loss            float64  `json:"loss"`
	GradNorm        float64  `json:"grad_norm"`
	Tokens          int      `json:"tokens"`
	Targets         int      `json:"targets"`
	MS              float64  `json:"ms"`
	TokensPerSecond float64  `json:"tokens_per_s"`
	PeakBytes       int64    `json:"peak_bytes"`
	ReusedBytes     int64    `json:"reused_bytes"`
	CopiedBytes     int64    `json:"copied_bytes"`
	TakeCopiedBytes int64    `json:"take_copied_bytes"`
	InUseBytes      int64    `json:"in_use_bytes"`
	ReservedBytes   int64    `json:"reserved_bytes"`
	LR              float64  `json:"lr"`
	Ranks           int      `json:"ranks"`
	InitialLoss     *float64 `json:"initial_val_loss,omitempty"`
	*evaluation
}

type evaluation struct {
	Loss       float64 `json:"val_loss"`
	Perplexity float64 `json:"val_perplexity"`
	MS         float64 `json:"val_ms"`
}

// logFile takes one line for each step. With no file it takes them and does nothing.
type logFile struct {
	file    *os.File
	regular bool
}

// openLog opens the log at path, if that is not empty, and keeps only the lines of its first few steps.
func openLog(path string, keep int) (*logFile, error) {
	if path == "" {
		return &logFile{}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, logError(err)
	}
	info, err := file.Stat()
	log := &logFile{file: file, regular: err == nil && info.Mode().IsRegular()}
	if log.regular {
		err = log.rewind(keep)
	}
	if err != nil {
		_ = file.Close()
		return nil, logError(err)
	}
	return log, nil
}

// rewind drops the lines that a killed run wrote after its last save, since their steps will be taken again.
func (l *logFile) rewind(step int) error {
	old, err := os.Open(l.file.Name())
	if err != nil {
		return err
	}
	defer func() { _ = old.Close() }() // it was only read
	var size int64
	for lines := bufio.NewReader(old); step > 0; {
		var r struct{ Step int }
		line, err := lines.ReadSlice('\n') // one that overflows the buffer is no step's
		if err != nil || json.Unmarshal(line, &r) != nil || r.Step > step {
			break
		}
		size += int64(len(line))
	}
	if err := l.file.Truncate(size); err != nil {
		return err
	}
	_, err = l.file.Seek(size, io.SeekStart)
	return err
}

func (l *logFile) write(r logLine) error {
	if l.file == nil {
		return nil
	}
	if !isFinite(r.GradNorm) {
		r.GradNorm = math.MaxFloat64 // JSON has no word for it
	}
	return logError(json.NewEncoder(l.file).Encode(r))
}

func (l *logFile) sync() error {
	if !l.regular {
		return nil
	}
	return logError(l.file.Sync())
}

func (l *logFile) close() error {
	if l.file == nil {
		return nil
	}
	return logError(l.file.Close())
}

func logError(err error) error {
	if err != nil {
		return fmt.Errorf("cannot write the log: %w: give --log a file in a folder that can be written", err)
	}
	return nil
}
