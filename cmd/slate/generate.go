package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/chat"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/generate"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/units"
	"github.com/slate/slate/tensor"
)

type generateCommand struct {
	Model  string `required:"" placeholder:"NAME" help:"A folder, such as one that train saved, or a name on the Hugging Face hub."`
	Prompt string `placeholder:"TEXT" help:"The text to continue."`
	Chat   bool   `help:"Give the prompt as a user's message, in the model's chat template."`
	System string `placeholder:"TEXT" help:"A system message to put before it. Implies --chat."`

	Tokens      int     `default:"100" help:"The most tokens to write. A stop token ends the text sooner."`
	Temperature float64 `default:"0.8" help:"Higher is more varied; 0 always takes the likeliest token."`
	TopK        int     `default:"0" help:"Draw among this many of the likeliest tokens; 0 is all."`
	TopP        float64 `default:"1" help:"Draw among the likeliest tokens that hold this share of the probability."`
	Seed        uint64  `default:"0" help:"The same seed gives the same text."`

	Device    string `enum:"auto,cpu,cuda" default:"auto" help:"${enum}. Auto takes the GPU if there is one."`
	Precision string `enum:"float32,bfloat16" default:"float32" help:"${enum}: the type of the weights and of the computation."`
}

func (f *generateCommand) Run(ctx context.Context, to streams) error {
	if err := f.check(); err != nil {
		return err
	}
	c := console.New(to.err) // standard output takes the text alone
	defer c.Clear()
	device, err := openDevice(f.Device, c)
	if err != nil {
		return err
	}
	var prompt []int64
	origin, err := model.Find(ctx, c.Hub(), f.Model, func(origin *model.Origin) (err error) {
		if prompt, err = f.encode(origin); err != nil {
			return err
		}
		if most := origin.MaxPositions(); len(prompt) > most {
			return fmt.Errorf("the prompt has %d tokens, and the model reads at most %d: shorten it", len(prompt), most)
		}
		return tensor.Run(device, func(s *tensor.Scope) error {
			return checkFit(s, origin.Config, computeType(f.Precision, device), len(prompt)+f.mostTokens(origin, prompt))
		})
	})
	if err != nil {
		return err
	}
	defer origin.Close()
	c.Clear()
	err = tensor.Run(device, func(s *tensor.Scope) error { return f.write(ctx, s, origin, prompt, to) })
	if full, ok := errors.AsType[*tensor.MemoryError](err); ok {
		return fmt.Errorf("out of memory on %s, which was asked for %s with %s in use: lower --tokens, or use --precision bfloat16",
			device, units.Bytes(full.Requested), units.Bytes(full.InUse))
	}
	return err
}

func (f *generateCommand) check() error {
	switch {
	case f.Tokens < 1 || f.Tokens > model.MaxSequence:
		return fmt.Errorf("--tokens is %d: give a number from 1 to %d", f.Tokens, model.MaxSequence)
	case f.Temperature < 0 || math.IsNaN(f.Temperature) || math.IsInf(f.Temperature, 0):
		return fmt.Errorf("--temperature is %v: give a finite number that is at least 0", f.Temperature)
	case f.TopK < 0:
		return fmt.Errorf("--top-k is %d: give a number of tokens, or 0 for all", f.TopK)
	case f.TopP <= 0 || f.TopP > 1 || math.IsNaN(f.TopP):
		return fmt.Errorf("--top-p is %v: give a share above 0 and at most 1", f.TopP)
	}
	return nil
}

// encode returns the tokens of the prompt. An empty one starts where a text does.
// For a chat it adds the end of a turn to the model's stops.
func (f *generateCommand) encode(origin *model.Origin) ([]int64, error) {
	tok := origin.Tokenizer
	if f.Chat || f.System != "" {
		template, err := chat.New(tok)
		if err != nil {
			return nil, fmt.Errorf("%w: leave out --chat and --system", err)
		}
		if err := origin.AddStops(template.Stops()); err != nil {
			return nil, err
		}
		var messages []chat.Message
		if f.System != "" {
			messages = append(messages, chat.Message{Role: chat.System, Content: f.System})
		}
		return template.Prompt(chat.Chat{Messages: append(messages, chat.Message{Role: chat.User, Content: f.Prompt}), Date: time.Now()})
	}
	_, suffix := tok.Affixes()
	ids, err := tok.Append(tok.Opening(f.Prompt), f.Prompt)
	if ids = append(ids, suffix...); err != nil || len(ids) > 0 {
		return ids, err
	}
	if id, ok := tok.BOS(); ok {
		return []int64{id}, nil
	}
	return tok.Encode("\n")
}

func (f *generateCommand) mostTokens(origin *model.Origin, prompt []int64) int {
	return min(f.Tokens, origin.MaxPositions()-len(prompt)+1)
}

func (f *generateCommand) write(ctx context.Context, s *tensor.Scope, origin *model.Origin, prompt []int64, to streams) error {
	tokens := f.mostTokens(origin, prompt)
	m, err := origin.Build(s, len(prompt)+tokens, computeType(f.Precision, s.Device()), 0)
	if err != nil {
		return err
	}
	defer m.Release()
	out := to.out
	if console.IsTerminal(out) {
		out = printable{out}
	}
	written, err := generate.Text(ctx, out, s, m, origin.Tokenizer, prompt, generate.Options{
		Tokens: tokens, Stop: generate.StopTokens(origin),
		Sampling: generate.Sampling{Temperature: f.Temperature, TopK: f.TopK, TopP: f.TopP, Seed: f.Seed},
	})
	if err == nil || written > 0 {
		fmt.Fprintln(out)
	}
	if written == tokens && tokens < f.Tokens {
		fmt.Fprintf(to.err, "note: the text ends after %d tokens, since the model has only %d positions\n", written, origin.MaxPositions())
	}
	return err
}

// checkFit refuses a model or a length that cannot fit, before anything is allocated.
func checkFit(s *tensor.Scope, c *config.Model, d dtype.DType, positions int) error {
	weights := model.CountWeights(c) * float64(d.Size())
	return cmp.Or(
		model.Fit(s, weights, "the model", "choose a smaller one, another --device or --precision bfloat16"),
		model.Fit(s, weights+model.PositionBytes(c, d, positions), fmt.Sprintf("a text of %d tokens", positions), "lower --tokens, or use --precision bfloat16"))
}

// printable keeps a model's control characters from a terminal. Each write must be whole characters.
type printable struct{ w io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.w, console.Printable(string(text)))
	return len(text), err
}
