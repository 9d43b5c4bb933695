package data

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// sniffBytes is how much of a file's start decides what it is.
const sniffBytes = 4096

const byteOrderMark = "\uFEFF"

// foreignError says that a file is in a well-known format that is not text.
type foreignError struct{ magic, what, cure string }

func (e foreignError) Error() string { return "it is " + e.what + ": " + e.cure }

var foreignFormats = []foreignError{
	{parquetMagic, "a gzipped Parquet file", "unpack it"},
	{"ARROW1\x00", "an Arrow file", "export it as Parquet"},
	{"\xFF\xFF\xFF\xFF", "an Arrow stream", "export it as Parquet"},
	{"PK\x03\x04", "a zip archive or an Office document", "unpack it, or save it as CSV or text"},
	{"\xD0\xCF\x11\xE0", "an Office document", "save it as CSV or text"},
	{"%PDF-", "a PDF file", "extract its text"},
	{"\x28\xB5\x2F\xFD", "compressed with zstd", "unpack it, or compress it with gzip"},
	{"\xFD7zXZ\x00", "compressed with xz", "unpack it, or compress it with gzip"},
	{"BZh91AY&SY", "compressed with bzip2", "unpack it, or compress it with gzip"},
	{"version https://git-lfs.github.com/spec/", "a Git LFS pointer", "fetch the data with git lfs pull"},
}

// decodeFile undoes the ways of saving a text: gzip, UTF-16 and UTF-32, a byte-order mark, and CR or CRLF.
// Other bytes pass as they are, whether or not they are UTF-8.
func decodeFile(raw io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(raw, sniffBytes)
	head, err := in.Peek(sniffBytes)
	if bytes.HasPrefix(head, []byte("\x1F\x8B\x08")) {
		unzipped, zipErr := gzip.NewReader(in)
		if zipErr != nil {
			return nil, damagedGzip(zipErr)
		}
		in = bufio.NewReaderSize(gzipReader{unzipped}, sniffBytes)
		head, err = in.Peek(sniffBytes)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, foreign := range foreignFormats {
		if bytes.HasPrefix(head, []byte(foreign.magic)) {
			return nil, foreign
		}
	}
	if wide, ok := sniffWide(head); ok {
		in = bufio.NewReader(transform.NewReader(in, wide))
	}
	// The reader of line ends keeps an error for good, so a later Peek cannot swallow it.
	return bufio.NewReaderSize(transform.NewReader(in, &lineEnds{lineStart: true}), sniffBytes), nil
}

type gzipReader struct{ io.Reader }

func (r gzipReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damagedGzip(err)
	}
	return n, err
}

func damagedGzip(err error) error {
	return fmt.Errorf("the gzip data is cut short or damaged (%s): copy or compress the file again", err.Error())
}

// wideText converts UTF-16 or UTF-32 to UTF-8. The decoders of x/text would replace damage silently.
type wideText struct {
	transform.NopResetter
	unit  int
	order binary.ByteOrder
}

func sniffWide(head []byte) (wideText, bool) {
	candidates := []wideText{
		{unit: 4, order: binary.LittleEndian}, {unit: 4, order: binary.BigEndian},
		{unit: 2, order: binary.LittleEndian}, {unit: 2, order: binary.BigEndian},
	}
	for _, w := range candidates {
		if len(head) >= w.unit && w.at(head) == 0xFEFF {
			return w, true
		}
	}
	// With no mark, wide text is known by its ASCII: most units hold a character in their low byte alone.
	for _, w := range candidates {
		ascii, zero := 0, false
		for i := 0; i+w.unit <= len(head); i += w.unit {
			r := w.at(head[i:])
			zero = zero || r == 0
			if '\t' <= r && r < utf8.RuneSelf {
				ascii++
			}
		}
		if !zero && ascii*w.unit*2 > len(head) {
			return w, true
		}
	}
	return wideText{}, false
}

func (w wideText) at(src []byte) rune {
	if w.unit == 4 {
		return rune(w.order.Uint32(src))
	}
	return rune(w.order.Uint16(src))
}

// next returns the first character of src and its size, which is 0 if src ends inside it.
func (w wideText) next(src []byte) (r rune, size int) {
	if len(src) < w.unit {
		return 0, 0
	}
	r = w.at(src)
	if w.unit == 4 || !utf16.IsSurrogate(r) {
		return r, w.unit
	}
	if len(src) < 4 {
		return 0, 0
	}
	if pair := utf16.DecodeRune(r, w.at(src[2:])); pair != utf8.RuneError {
		return pair, 4
	}
	return r, 2
}

func (w wideText) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		r, size := w.next(src[read:])
		switch {
		case size == 0 && !atEOF:
			return written, read, transform.ErrShortSrc
		case size == 0 || !utf8.ValidRune(r):
			return written, read, fmt.Errorf("the UTF-%d text is cut short or damaged: save it again as UTF-8", 8*w.unit)
		case written+utf8.UTFMax > len(dst):
			return written, read, transform.ErrShortDst
		}
		written += utf8.EncodeRune(dst[written:], r)
		read += size
	}
	return written, read, nil
}

// lineEnds turns CRLF and CR into LF. It drops a byte-order mark at the start of any line,
// where joining files with cat leaves them.
type lineEnds struct {
	transform.NopResetter
	lineStart bool
	afterCR   bool
}

func (l *lineEnds) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		b := src[read]
		if l.lineStart && b == byteOrderMark[0] {
			if len(src)-read < len(byteOrderMark) && !atEOF {
				return written, read, transform.ErrShortSrc
			}
			if bytes.HasPrefix(src[read:], []byte(byteOrderMark)) {
				read += len(byteOrderMark)
				continue
			}
		}
		if written == len(dst) {
			return written, read, transform.ErrShortDst
		}
		read++
		secondHalf := l.afterCR && b == '\n'
		l.afterCR = b == '\r'
		if l.afterCR {
			b = '\n'
		}
		l.lineStart = b == '\n'
		if !secondHalf {
			dst[written] = b
			written++
		}
	}
	return written, read, nil
}

// checkUTF8 names the first byte that is not UTF-8 in a text that starts at a line.
func checkUTF8(text string, line int64) error {
	if utf8.ValidString(text) {
		return nil
	}
	for {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			return atLine(line, "the byte 0x%02X is not UTF-8: convert the file from its encoding, as with iconv -f WINDOWS-1252 -t UTF-8", text[0])
		}
		if r == '\n' {
			line++
		}
		text = text[size:]
	}
}
