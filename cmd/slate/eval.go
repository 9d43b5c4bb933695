package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/train"
)

type evalCommand struct {
	Model string   `required:"" placeholder:"NAME" help:"A folder, such as one that train saved, or a name on the Hugging Face hub."`
	Data  []string `required:"" sep:"none" placeholder:"PATH" help:"As for train, but of a dataset the validation or test split. May be repeated."`
	rowFlags

	HeldOut float64 `placeholder:"X" help:"Evaluate only the part that train holds out with this flag."`
	Batch   int     `placeholder:"N" default:"16" help:"Sequences at a time (default: ${default})."`
	Seq     *int    `placeholder:"N" help:"The most tokens in a sequence (default: 128, or the longest prompt or chat up to 1024)."`
	JSON    bool    `name:"json" help:"Print the result as one line of JSON."`
	deviceFlags
	quantizeFlag
}

// Run gives standard output the result alone.
func (f *evalCommand) Run(ctx context.Context, to streams) error {
	notes := to
	notes.out = to.err
	return asRank(notes, func(g *dist.Group, c *console.Console) error {
		if f.Model == "" {
			return errors.New("--model is empty: give a folder or a name on the hub")
		}
		if err := cmp.Or(checkCount("seq", f.Seq), checkPaths("data", f.Data)); err != nil {
			return err
		}
		o := train.Options{Group: g, Reuse: true, Recipe: f.over(train.DefaultRecipe(f.Model, 1))}
		o.Data, o.HeldOut, o.Batch, o.Seq = f.Data, f.HeldOut, f.Batch, given(f.Seq, 0)
		o.Quantize = given(f.Quantize, "")
		if err := f.apply(&o, c); err != nil {
			return err
		}
		score, err := train.Evaluate(ctx, o, c)
		switch {
		case err != nil || g.Rank() > 0:
			return err
		case f.JSON:
			return json.NewEncoder(to.out).Encode(score)
		}
		_, err = fmt.Fprintf(to.out, "loss %.4f  perplexity %.4g  over %d tokens\n", score.Loss, score.Perplexity, score.Targets)
		return err
	})
}
