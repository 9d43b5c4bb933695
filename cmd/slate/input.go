package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxPipedBytes limits a prompt that comes from a pipe.
const maxPipedBytes = 16 << 20

// readPiped returns all of in as a prompt: without a byte-order mark, carriage returns or the newline that ends its last line.
func readPiped(ctx context.Context, in io.Reader) (string, error) {
	text, err := await(ctx, func() (string, error) {
		all, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxPipedBytes+1))
		return string(all), err
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("reading the prompt from standard input: %w", err)
	case len(text) > maxPipedBytes:
		return "", fmt.Errorf("the prompt on standard input is over the limit of %d MiB: shorten it", maxPipedBytes>>20)
	case !utf8.ValidString(text):
		return "", errors.New("the prompt on standard input is not UTF-8 text: convert it")
	}
	return strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), nil
}

// keyboard reads the messages that somebody types.
type keyboard struct {
	in      *bufio.Reader
	prompts io.Writer
}

func newKeyboard(in io.Reader, prompts io.Writer) keyboard {
	return keyboard{bufio.NewReader(in), prompts}
}

// message returns the next that is not blank, or io.EOF. A line that ends in a backslash goes on in the next.
func (k keyboard) message(ctx context.Context) (message string, err error) {
	for prompt := "> "; ; {
		fmt.Fprint(k.prompts, prompt)
		line, err := await(ctx, func() (string, error) { return k.in.ReadString('\n') })
		if err != nil {
			fmt.Fprintln(k.prompts)
			return "", err
		}
		line, goesOn := strings.CutSuffix(strings.TrimRight(line, "\r\n"), `\`)
		switch message += line; {
		case goesOn:
			message, prompt = message+"\n", ". "
		case strings.TrimSpace(message) == "":
			message, prompt = "", "> "
		default:
			return message, nil
		}
	}
}

// await returns what read does, unless ctx ends first. The read is then left behind, since nothing can interrupt it.
func await(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
