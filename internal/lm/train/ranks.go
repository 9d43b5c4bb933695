package train

import (
	"context"
	"fmt"
	"hash/crc32"
	"reflect"
	"runtime"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Several ranks split the rows of the very batches that one process would see. Every rank takes
// the same decisions, from sums that they share, and only rank 0 writes anything.

// leads reports whether this is the rank that logs and saves.
func (t *trainer) leads() bool { return t.Group.Rank() == 0 }

// agree refuses ranks that would not be doing one and the same run. Paths may differ between
// machines, so the model and the data are known by their contents.
func (t *trainer) agree() error {
	config, err := t.origin.Config.JSON(dtype.Float32)
	if err != nil {
		return err
	}
	facts := map[string]string{
		"the data's fingerprint":           t.corpus.Fingerprint(),
		"the checksum of the model config": fmt.Sprintf("%08x", crc32.ChecksumIEEE(config)),
		"whether they use the CPU":         fmt.Sprint(t.Device.IsCPU()),
		"whether there is an --out":        fmt.Sprint(t.Out != ""),
		"--precision":                      t.Compute.String(),
		"--save-every":                     fmt.Sprint(t.SaveEvery),
		"--save-weights-only":              fmt.Sprint(t.WeightsOnly),
		"the held-out data's fingerprint":  t.corpus.EvaluationFingerprint(),
		"--eval-every":                     fmt.Sprint(t.EvalEvery),
	}
	if t.Resume != nil {
		facts["--resume (each must see the save in --out)"] = fmt.Sprint("step ", t.Resume.Step)
	}
	recipe := t.Recipe
	recipe.Data, recipe.EvalData, recipe.Model, recipe.ChatTemplate = nil, nil, "", ""
	for field, value := range reflect.ValueOf(recipe).Fields() {
		facts["--"+field.Tag.Get("json")] = fmt.Sprint(value)
	}
	return t.Group.Agree(facts)
}

// share returns the rows of each step that are this rank's. Shares differ by at most one row, and may be empty.
func (t *trainer) share() (start, end int) {
	rank, ranks := t.Group.Rank(), t.Group.Size()
	return rank * t.Batch / ranks, (rank + 1) * t.Batch / ranks
}

// sumOverRanks reads a loss and a count, each summed over the ranks. On the way it learns whether any was told to stop.
func (t *trainer) sumOverRanks(ctx context.Context, loss *tensor.Tensor, count int) (float64, int) {
	if t.Group.Size() == 1 {
		return tensor.Item[float64](loss), count
	}
	mine := []float64{0, float64(count), 0}
	if ctx.Err() != nil {
		mine[2] = 1
	}
	sums := tensor.FromSlice(t.s, mine)
	defer sums.Release()
	sums.Select(0, 0).CopyFrom(loss)
	t.Group.AllReduce(sums, dist.Sum)
	all := tensor.ToSlice[float64](sums)
	t.stopAgreed = t.stopAgreed || all[2] > 0
	return all[0], int(all[1])
}

// stopping reports whether the run was told to stop. A signal reaches ranks at different moments, so they go by the last sum.
func (t *trainer) stopping(ctx context.Context) bool {
	return t.stopAgreed || t.Group.Size() == 1 && ctx.Err() != nil
}

func (t *trainer) introduceRanks() {
	ranks := t.Group.Size()
	if ranks == 1 {
		return
	}
	rows := fmt.Sprint(t.Batch / ranks)
	if t.Batch%ranks > 0 {
		rows += fmt.Sprint(" or ", t.Batch/ranks+1)
	}
	t.console.Printf("ranks: %d, each with %s of the %d sequences", ranks, rows, t.Batch)
	if t.Device.IsCPU() && runtime.GOMAXPROCS(0) == 1 {
		t.console.Printf("note:  rank 0 has one core; if more are free, give mpirun --bind-to none")
	}
	if t.Out != "" {
		t.console.Printf("note:  to stop and save, send SIGUSR1 to mpirun; after Ctrl-C it leaves the ranks a second at most")
	}
}

// agreeOnWeights refuses ranks that loaded different weights for one config, since all but rank 0's would be dropped unseen.
func (t *trainer) agreeOnWeights() error {
	if t.Group.Size() == 1 || t.Model == "" && t.Resume == nil {
		return nil
	}
	sum, err := t.checksum()
	if err != nil {
		return err
	}
	return t.Group.Agree(map[string]string{"the checksum of the model's weights": sum})
}

func (t *trainer) checksum() (string, error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, p := range nn.Params(t.model) {
		value := p.Value(t.s)
		_, err := value.WriteTo(sum)
		if value.Release(); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%08x", sum.Sum32()), nil
}

// compareWeights says whether the ranks' copies of the model are still the same.
func (t *trainer) compareWeights() error {
	if t.Group.Size() == 1 {
		return nil
	}
	sum, err := t.checksum()
	if err != nil {
		return err
	}
	if t.Group.Agree(map[string]string{"the weights": sum}) != nil {
		t.console.Printf("note:  the ranks ended with weights that are not identical, as happens when their processors round differently")
		return nil
	}
	t.console.Printf("all %d ranks ended with identical weights", t.Group.Size())
	return nil
}
