package main

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/train"
	"github.com/slate/slate/internal/units"
)

// These are the flags that train and eval share.

type rowFlags struct {
	Column       *string `placeholder:"NAME" help:"The column of a row that holds its text or messages, or two as prompt,completion."`
	Chat         *bool   `negatable:"" help:"Lay each prompt and its completion out as a chat, in the model's template."`
	ChatTemplate *string `placeholder:"FROM" help:"Give the model a chat template: a Jinja file, that of another model, or chatml."`
	SkipBadRows  *bool   `negatable:"" help:"Leave out and count the rows that cannot be read, in place of stopping at the first."`
}

// over lays the flags that were given over a recipe.
func (f rowFlags) over(r train.Recipe) train.Recipe {
	r.Column, r.Chat = given(f.Column, r.Column), given(f.Chat, r.Chat)
	r.ChatTemplate, r.SkipBadRows = given(f.ChatTemplate, r.ChatTemplate), given(f.SkipBadRows, r.SkipBadRows)
	return r
}

type deviceFlags struct {
	Device    string `enum:"auto,cpu,cuda" default:"auto" help:"${enum}. Auto takes the GPU if there is one."`
	Precision string `enum:"auto,float32,bfloat16" default:"auto" help:"${enum}: the type to compute in. Auto is bfloat16 on a GPU that has it."`
	Memory    size   `placeholder:"SIZE" help:"Keep the device's memory within this, such as 8GiB, by computing values again (default: what is free)."`
}

func (f deviceFlags) apply(o *train.Options, c *console.Console) (err error) {
	if o.Device, err = chooseDevice(f.Device, o.Group.CUDA, c); err == nil {
		o.Compute, o.Memory = computeType(f.Precision, o.Device), int64(f.Memory)
	}
	return err
}

type quantizeFlag struct {
	Quantize *string `placeholder:"nf4" enum:"nf4" help:"Hold the frozen weights of the linear layers in 4 bits, as QLoRA does."`
}

// size is a number of bytes above 0.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	n, err := units.ParseBytes(string(text))
	if *s = size(n); err == nil && n == 0 {
		return fmt.Errorf("%q is no memory at all: give a size such as 8GiB", text)
	}
	return err
}

// checkCount and checkPaths refuse values that would otherwise be taken for a flag's absence.
func checkCount(flag string, n *int) error {
	if given(n, 1) < 1 {
		return fmt.Errorf("--%s is %d: give a number that is at least 1", flag, *n)
	}
	return nil
}

func checkPaths(flag string, paths []string) error {
	if slices.Contains(paths, "") {
		return fmt.Errorf("--%s is empty: give a file, a folder or a dataset's name", flag)
	}
	return nil
}

func given[T any](flag *T, otherwise T) T {
	if flag != nil {
		return *flag
	}
	return otherwise
}
