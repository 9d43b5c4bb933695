package data

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// parquetMagic is the format's own, and the first byte of whichever header follows it.
const parquetMagic = "PAR1\x15"

var errParquetEnds = errors.New("a column has fewer rows than the file claims")

// isParquet looks at the start of an open file, and leaves its position alone.
func isParquet(raw io.Reader) bool {
	var head [len(parquetMagic)]byte
	if at, ok := raw.(io.ReaderAt); ok {
		_, _ = at.ReadAt(head[:], 0) // a fault shows again when the file is read
	}
	return string(head[:]) == parquetMagic
}

func damagedParquet(cause error) error {
	return fmt.Errorf("the Parquet file is cut short or damaged (%.200s): copy it again", cause.Error())
}

// readParquet decodes only the columns that are used, a page at a time. A row's number stands for its line.
// It tells progress what share of the rows is done.
func (r *fileReader) readParquet(in io.ReaderAt, size int64, progress func(share float64)) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts some of what a file says
			err = damagedParquet(fmt.Errorf("%v", cause))
		}
	}()
	f, err := parquet.OpenFile(in, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return damagedParquet(err)
	}
	fields := f.Root().Columns()
	if len(fields) > maxColumns {
		return errTooManyColumns
	}
	var names []string
	for _, field := range fields {
		names = append(names, field.Name())
	}
	picked, err := r.namedColumns(0, names)
	if err != nil {
		return err
	}
	used := slices.DeleteFunc(append(picked.companions(), picked.picked...), func(column int) bool { return column < 0 })
	slices.Sort(used)
	used = slices.Compact(used)
	var line int64
	for _, group := range f.RowGroups() {
		rows := &parquetRows{chunks: group.ColumnChunks(), leaves: map[int]*parquetLeaf{}}
		for left := group.NumRows(); left > 0 && err == nil; left-- {
			line++
			progress(float64(line) / float64(max(f.NumRows(), line)))
			err = r.parquetRow(line, rows, fields, used, picked)
		}
		if rows.close(); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) parquetRow(line int64, rows *parquetRows, fields []*parquet.Column, used []int, picked *columns) error {
	cells := make([]cell, len(fields))
	rows.size = 0
	for _, column := range used {
		cells[column] = rows.cell(fields[column])
	}
	if rows.err != nil {
		return &lineError{line, rows.err}
	}
	if slices.ContainsFunc(used, func(column int) bool { return checkUTF8(cells[column].text, line) != nil }) {
		return r.badRow(atLine(line, "the row has bytes that are not UTF-8: mend it, or pick a column of text with --column"))
	}
	return r.emitRow(line, picked, cells)
}
