package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/tensor"
)

type mergeCommand struct {
	Model     string `required:"" placeholder:"NAME" help:"An adapter: a folder, such as one that train --lora saved, or a name on the Hugging Face hub."`
	Out       string `required:"" placeholder:"DIR" help:"Save the plain model here."`
	Precision string `enum:"auto,float32,bfloat16" default:"auto" help:"${enum}: the type of the weights. Auto is that of the base."`
	quantizeFlag
}

func (f *mergeCommand) Run(ctx context.Context, to streams) error {
	if f.Model == "" || f.Out == "" {
		return errors.New("--model or --out is empty: give an adapter, and a folder for the result")
	}
	c := console.New(to.err)
	defer c.Clear()
	origin, err := model.Find(ctx, c.Hub(), f.Model, f.accept)
	if err != nil {
		return err
	}
	defer origin.Close()
	writer, err := savedir.Hold(f.Out)
	if err != nil {
		return err
	}
	defer writer.Release()
	d := origin.StoredType()
	if f.Precision != "auto" {
		d = computeType(f.Precision, tensor.CPU())
	}
	if err := writer.Claim(); err != nil {
		return err
	}
	if err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error { return f.merge(ctx, s, origin, d, writer) }); err != nil {
		return err
	}
	_, err = fmt.Fprintf(to.out, "merged the adapter into the weights of %s, and saved the model in %s, in %s\n", origin.Base(), f.Out, d)
	return err
}

func (f *mergeCommand) accept(o *model.Origin) error {
	if o.Adapter == nil {
		return fmt.Errorf("%s has no adapter, so there is nothing to merge: give the folder that train --lora or PEFT saved", f.Model)
	}
	if out, err := os.Stat(f.Out); err == nil {
		for _, input := range []string{f.Model, o.Base()} {
			if info, err := os.Stat(input); err == nil && os.SameFile(info, out) {
				return fmt.Errorf("--out %s holds the adapter or its base, which the result would replace: name another folder", f.Out)
			}
		}
	}
	return nil
}

func (f *mergeCommand) merge(ctx context.Context, s *tensor.Scope, origin *model.Origin, d dtype.DType, writer *savedir.Writer) error {
	held := dtype.Promote(d, origin.StoredType()) // so that each sum is rounded once
	if err := model.Fit(s, model.WeightBytes(origin.Config, held, false), "the model", "merge it on a machine with more"); err != nil {
		return err
	}
	origin.Quantize = f.Quantize != nil
	m, err := origin.Build(s, 1, held, 0)
	if err != nil {
		return err
	}
	defer m.Release()
	if m.Merge(s); ctx.Err() != nil {
		return ctx.Err()
	}
	return writer.Save(func(dir string) error {
		if err := origin.SaveCompanions(dir); err != nil {
			return err
		}
		return model.SaveAs(s, m, dir, d)
	})
}
