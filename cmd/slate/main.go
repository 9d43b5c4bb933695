// Slate trains and runs language models, on the CPU or an NVIDIA GPU.
//
// Usage:
//
//	slate train [--data FILE] [--preset NAME | --model NAME] [--out DIR] [flags]
//	slate eval --model NAME --data FILE [flags]
//	slate generate --model NAME [--prompt TEXT] [flags]
//	slate merge --model ADAPTER --out DIR
//	slate doctor
//	slate version
//
// Each command lists its flags with --help, and docs/train.md is the manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/train"
)

type commands struct {
	Train    trainCommand    `cmd:"" help:"Train a model from random weights, or fine-tune a pretrained one."`
	Eval     evalCommand     `cmd:"" help:"Take a model's loss on some data."`
	Generate generateCommand `cmd:"" help:"Continue a prompt with a model, or talk with it."`
	Merge    mergeCommand    `cmd:"" help:"Add a LoRA adapter to its base, and save a plain model."`
	Doctor   doctorCommand   `cmd:"" help:"Say which vector instructions, GPUs and libraries were found."`
	Version  versionCommand  `cmd:"" help:"Print the version."`
}

// streams are where a command writes.
type streams struct{ out, err io.Writer }

// The exit statuses other than 0.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	context.AfterFunc(ctx, stop) // the first signal asks for an orderly stop, and a second ends the process
	os.Exit(run(ctx, os.Args[1:], streams{os.Stdout, os.Stderr}))
}

// run carries out a command line, and returns the exit status.
func run(ctx context.Context, args []string, to streams) int {
	helped := false
	parser := kong.Must(&commands{}, kong.Name("slate"), kong.Description("Train and run language models, on the CPU or an NVIDIA GPU."),
		kong.Vars{"presets": strings.Join(arch.PresetNames(), ", ")}, kong.WithHyphenPrefixedParameters(true),
		kong.Writers(to.out, to.err), kong.Exit(func(int) { helped = true }), kong.BindTo(ctx, (*context.Context)(nil)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		return fail(to, exitUsage, err.Error()+": see slate --help")
	}
	switch err := command.Run(to); {
	case err == nil:
		return 0
	case errors.Is(err, train.ErrInterrupted):
		return fail(to, exitInterrupted, err.Error())
	case errors.Is(err, context.Canceled):
		return fail(to, exitInterrupted, "interrupted")
	default:
		return fail(to, exitFailure, err.Error())
	}
}

// fail says in one line what went wrong.
func fail(to streams, status int, message string) int {
	fmt.Fprintln(to.err, "slate:", strings.ReplaceAll(console.Printable(message), "\n", " "))
	return status
}
