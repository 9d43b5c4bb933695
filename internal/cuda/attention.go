package cuda

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/slate/slate/internal/cuda/cudnn"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
)

// CUDNNVariable names the environment variable that turns cuDNN off when it is "0".
// When it is "1", cuDNN also gets the attentions at which it is the slower.
const CUDNNVariable = "SLATE_CUDNN"

// Attention runs the forward pass.
func (q *Queue) Attention(a *device.Attention) error {
	if done, err := q.fusedAttention(a, nil); done {
		return err
	}
	return q.dev.flash.Forward(a, q.scratch)
}

// AttentionBackward runs the backward pass. Either kind of kernel can follow the other's forward pass.
func (q *Queue) AttentionBackward(a *device.Attention, g *device.AttentionGrads) error {
	if done, err := q.fusedAttention(a, g); done {
		return err
	}
	return q.dev.flash.Backward(a, g, q.scratch)
}

// flashDevice is a Device as package flash sees it.
type flashDevice struct{ *Device }

func (d flashDevice) Launch(launches []*device.Launch) error { return d.launchUntuned(launches) }

func (d flashDevice) Upload(dst device.Ptr, src []byte) error { return d.staging.upload(dst, src) }

func (d flashDevice) Replace(old device.Ptr, bytes int) (device.Ptr, error) {
	if old != 0 {
		if err := d.ctx.Free(old); err != nil {
			return 0, err
		}
	}
	return d.ctx.Alloc(bytes)
}

// fusedAttention gives a pass to cuDNN, and reports false if it is left for package flash.
func (q *Queue) fusedAttention(a *device.Attention, g *device.AttentionGrads) (done bool, err error) {
	if a.SoftCap != 0 || a.Bias.Base != 0 || a.Mask.Base != 0 || a.Window != 0 || a.KeyLengths != nil || a.SequenceEnds != nil || a.Dropout.P != 0 {
		return false, nil
	}
	if a.Q.DType.Size() > 2 || outrunsCUDNN(q.dev.ctx.Card, a, g != nil) && os.Getenv(CUDNNVariable) != "1" || !q.dev.planned.admit(a) {
		return false, nil
	}
	dnn, err := q.dev.dnn()
	if err != nil {
		q.dev.warnOfSlowAttention(err)
		return false, nil
	}
	err = dnn.Attention(a, g, q.scratch)
	if errors.Is(err, cudnn.ErrNoPlan) {
		q.dev.warnOfSlowAttention(err)
		return false, nil
	}
	return !errors.Is(err, cudnn.ErrUnsupported), err
}

// outrunsCUDNN reports whether a pass of a half type is among those that package flash was measured to run faster.
// Its forward wins on short sequences, whose tiles are mostly near the diagonal. Its backward needs tiles of keys to fill the card.
func outrunsCUDNN(card driver.Card, a *device.Attention, backward bool) bool {
	const keyTile, tilesPerMultiprocessor = 64, 4
	keys, width := a.K.Sizes[2], a.K.Sizes[3]
	switch {
	case card.Capability() != 90 || !a.Causal || a.V.Sizes[3] != width:
		return false
	case !backward:
		return width == 64 && keys <= 1024
	}
	return (width == 64 || width == 128) && keys <= 4096 && a.K.Len()/width/keyTile >= tilesPerMultiprocessor*card.Multiprocessors
}

// maxOddLengths is how many lengths that are not round get plans: enough for a run's training and its evaluation.
const maxOddLengths = 4

// plannedLengths chooses the attentions for which cuDNN may plan. It is safe for concurrent use.
type plannedLengths struct {
	mu  sync.Mutex
	odd [][2]int // queries and keys
}

// admit guesses whether cuDNN will repay the time that it takes to plan for a's lengths. Round lengths are those of
// training: they are few, and come again. Others may be too, but once there have been several they are prompts, or
// text that grows with each call. A shape always gets the same answer, so that a pass that is run again gives the same values.
func (p *plannedLengths) admit(a *device.Attention) bool {
	const round, manyScores, veryManyScores = 64, 1 << 22, 1 << 26
	queries, keys := a.Q.Sizes[2], a.K.Sizes[2]
	scores := a.LogSumExp.Len() * keys
	switch {
	case a.Causal && queries != keys: // which cuDNN does not take
		return false
	case queries%round == 0 && keys%round == 0:
		return scores >= manyScores
	case queries < round || scores < veryManyScores:
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	lengths := [2]int{queries, keys}
	if len(p.odd) < maxOddLengths && !slices.Contains(p.odd, lengths) {
		p.odd = append(p.odd, lengths)
	}
	return slices.Contains(p.odd, lengths)
}

var errCUDNNOff = errors.New("cuDNN is turned off: unset " + CUDNNVariable)

func cudnnOff() bool { return os.Getenv(CUDNNVariable) == "0" }

func startCUDNN(ctx *driver.Context) (*cudnn.Handle, error) {
	if cudnnOff() {
		return nil, errCUDNNOff
	}
	return cudnn.New(ctx)
}

func (d *Device) warnOfSlowAttention(cause error) {
	d.warned.Do(func() { fmt.Fprintf(os.Stderr, "slate: attention will be slower, because %v\n", cause) })
}
